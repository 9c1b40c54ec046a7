"""The studies that need whole data sets, on miniatures with the same folder layout."""

import io
import json
import tarfile

import h5py
import numpy as np
import pytest
from PIL import Image
from tiny import BACKBONE, TRAINING, stories, write_video

from vcap_lib.cache.plan import plan
from vcap_lib.study import Study, cluster
from vcap_lib.study.loading import packaged
from vcap_lib.study.results import tables
from vcap_lib.study.run import Run

SMALL = [f"{model}={json.dumps(TRAINING)}" for model in ("generator", "s2vt", "discriminators")] + [
    "decoding.samples=4",
    "metrics=[]",
    f"streams.appearance={{backbone: {BACKBONE}, size: 32}}",
]
THREE_SMALL_STREAMS = [*SMALL, f"streams.objects={{backbone: {BACKBONE}, size: 32}}"]
STORIES = [[text for text, _ in events] for events in stories(12)]


def write_clips(folder, names, suffix=".mp4"):
    for at, name in enumerate(names):
        write_video(folder / f"{name}{suffix}", [(20 * at, 20 * frame, 90) for frame in range(12)])


@pytest.fixture(scope="module")
def activitynet(tmp_path_factory):
    root = tmp_path_factory.mktemp("activitynet")
    folder, names = root / "activitynet", [f"v_{at:02d}" for at in range(12)]
    write_clips(folder / "videos", names)
    videos = [
        (name, {"duration": 3, "timestamps": [[at, at + 1] for at in range(len(texts))], "sentences": texts})
        for name, texts in zip(names, STORIES, strict=True)
    ]
    for file, some in (("train", videos[:8]), ("val_1", videos[8:]), ("val_2", videos[8:])):
        (folder / f"{file}.json").write_text(json.dumps(dict(some)))
    (folder / "ae_val_ids.txt").write_text("\n".join(names[8:10]))
    (folder / "ae_test_ids.txt").write_text("\n".join(names[10:]))
    (folder / "class_scores.json").write_text(json.dumps({name: {"ab"[at % 2]: 1} for at, name in enumerate(names)}))
    (root / "conceptual-captions/shards").mkdir(parents=True)
    for shard in range(2):
        with tarfile.open(root / f"conceptual-captions/shards/0000{shard}.tar", "w") as archive:
            for at in range(6 * shard, 6 * shard + 6):
                Image.new("RGB", (16, 16), (20 * at, 0, 0)).save(picture := io.BytesIO(), "JPEG")
                files = {"jpg": b"broken" if at == 3 else picture.getvalue(), "txt": f"{STORIES[at][0]} {at}".encode()}
                for suffix, content in files.items():
                    member = tarfile.TarInfo(f"{at:09d}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    (folder / "features").mkdir()
    with h5py.File(folder / "features/motion.h5", "w") as file:
        for at, name in enumerate(names):
            file[name] = np.random.default_rng(at).standard_normal((6, 5))
    return root


@pytest.mark.parametrize("name", ["activitynet", "activitynet-thesis"])
def test_the_thesis_s_study_runs_and_sets_the_published_figures_beside_ours(activitynet, tmp_path, name):
    study = Study(name, activitynet, tmp_path / "run", THREE_SMALL_STREAMS)
    unit = study.unit("attention-k1")
    unit.result("test")
    assert unit.remarks() == ["unreadable bank images, left out with their captions: 1 (000000003)"]
    assert all(entry.captions[0].endswith(f" {int(entry.id)}") for entry, _ in unit.neighbours(unit.videos("val")[0]))
    rows = {row[0]: row for row in tables(study, study.finished(), "test")["table_5_1"].rows}
    assert "17.94" in rows["attention-k1 (published)"] and "[" in rows["attention-k1"][4]


def test_the_study_without_pixels_needs_no_video(activitynet, tmp_path):
    unit = Study("activitynet-classes", activitynet, tmp_path / "run", [*SMALL[:-1], "text.min_count=1"]).unit()
    assert len(unit.predictions("test")) == 2 and not (tmp_path / "vcap-cache/features").exists()


def test_the_thesis_s_jobs_on_slurm(activitynet, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_VIDEOS_A_TASK", 1)
    study = Study("activitynet", activitynet, tmp_path / "run", [*THREE_SMALL_STREAMS, "seeds=[0, 1]"])
    steps = plan(Run(study, ["attention-k1", "advinf"]).targets())
    groups = cluster.grouped(steps, 3, {})
    jobs = [
        ("+".join(dict.fromkeys(stage.name for stage in each.stages)), each.uses_gpu, each.tasks) for each in groups
    ]
    assert ("features+bank", True, 3) in jobs, jobs
    assert jobs.count(("captioner+samples+discriminator", True, 1)) == 4
    assert jobs.count(("predictions", True, 2)) == jobs.count(("scores", False, 1)) == 4
    assert len(jobs) <= 16 and sum(uses_gpu for _, uses_gpu, _ in jobs) == 9

    maker = {stage.key: group for group in groups for stage in group.stages}
    for step in steps:
        group = maker[step.stage.key]
        assert {maker[key] for key in step.after} <= {group, *group.after}
        assert group.after <= set(groups[: groups.index(group)])


@pytest.mark.parametrize("name", ["msrvtt", "msrvtt-inception", "msvd"])
def test_the_paper_s_studies_run_on_their_layouts(tmp_path, name):
    splits = {"train": range(8), "val": range(8, 10), "test": range(10, 12)}
    if name == "msvd":
        write_clips(tmp_path / "msvd/videos", [f"-clip_{at}_9" for at in range(12)], ".avi")
        (tmp_path / "msvd/youtube_mapping.txt").write_text("".join(f"-clip_{at}_9 vid{at}\n" for at in range(12)))
        for split, numbers in splits.items():
            lines = [f"vid{at}\t{text}\n" for at in numbers for text in STORIES[at]]
            (tmp_path / f"msvd/sents_{split}_lc_nopunc.txt").write_text("".join(lines))
    else:
        write_clips(tmp_path / "msrvtt/videos", [f"video{at}" for at in range(12)])
        for file, held in (("train_val", {"train": "train", "val": "validate"}), ("test", {"test": "test"})):
            clips = [(at, spelt) for split, spelt in held.items() for at in splits[split]]
            content = {
                "videos": [{"video_id": f"video{at}", "split": spelt} for at, spelt in clips],
                "sentences": [{"video_id": f"video{at}", "caption": text} for at, _ in clips for text in STORIES[at]],
            }
            (tmp_path / f"msrvtt/{file}_videodatainfo.json").write_text(json.dumps(content))
    study = Study(name, tmp_path, tmp_path / "run", SMALL)
    assert study.unit("s2vt-c20-l0.3").result("test").coverage["videos_with_prediction"] == 2
    rows = [row[0] for row in tables(study, study.finished(), "test")["cluster_loss"].rows]
    assert {"s2vt-c20-l0.3", "s2vt-c20-l0.3 (published)", "s2vt (published)"} <= set(rows)


@pytest.mark.parametrize("name", [file.stem for file in sorted(packaged("studies").glob("*.yaml"))])
def test_a_dry_run_lists_stages_without_the_data_and_writes_nothing(vcap, tmp_path, name):
    status, out, _ = vcap("run", name, "--data", tmp_path, "--out", tmp_path / "run", "--dry-run")
    assert status == 0 and "captioner" in out and not list(tmp_path.iterdir())
    assert ("notebook 10_figures" in out) == (name != "youcook2-speech")  # the chapters need a stream


def test_check_says_what_is_missing_and_where_it_comes_from(vcap, tmp_path):
    status, out, err = vcap("check", "activitynet", "--data", tmp_path)
    assert status == 2 and "train.json: ActivityNet Captions (https://" in out and "img2dataset" in out
    assert len(err.splitlines()) == 1


def test_check_counts_what_is_there(vcap, activitynet):
    status, out, _ = vcap("check", "activitynet", "--data", activitynet)
    assert status == 0 and "train: 8 videos" in out and "2 shards" in out and out.endswith("ready to run\n")


def test_a_missing_spacy_model_is_named_before_any_work(vcap, tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.text.vectors.SPACY_MODEL", "en_absent")
    status, _, err = vcap("run", "demo", "--out", tmp_path / "run")
    assert status == 2 and "python -m spacy download en_absent" in err and "making" not in err
