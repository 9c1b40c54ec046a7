"""What is made again, and what survives damage, kills and other runs."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from safetensors.torch import load_file
from tiny import MINIATURE

from vcap_lib import Study
from vcap_lib.cache.store import Entry
from vcap_lib.study.run import Run


def run(file, home, *settings):
    return Run(Study(file, out=home / "run", settings=["baseline=attention-k1", *settings]), ["attention-k1"])


def made(work):
    work.builder.build(work.targets())
    return {name.partition("/")[0] for name in work.builder.seconds}


def test_a_changed_setting_or_file_reruns_exactly_what_follows(study_file, tmp_path):
    assert len(made(run(study_file, tmp_path))) == 12
    assert made(run(study_file, tmp_path)) == set()
    assert made(run(study_file, tmp_path, "decoding.temperature=0.5")) == {"predictions", "scores"}
    later = {"captioner", "samples", "discriminator", "predictions", "scores"}
    assert made(run(study_file, tmp_path, "k_aux=2")) == later
    with study_file.with_name("glove.txt").open("a") as vectors:
        vectors.write("zebra 1 2 3 4 5\n")
    assert made(run(study_file, tmp_path)) == {"neighbours", "orders", "phrases"} | later


def test_force_names_a_stage_and_all_that_follows(study_file, tmp_path):
    made(run(study_file, tmp_path))
    pending = run(study_file, tmp_path).pending(["discriminator"])
    assert {stage.name for stage in pending} == {"discriminator", "predictions", "scores"}


def test_every_truncated_file_is_made_again(study_file, tmp_path):
    expected = run(study_file, tmp_path).units[0].result().scores
    for file in (tmp_path / "vcap-cache").glob("*/*/*"):
        if file.name != "manifest.json":
            file.write_bytes(file.read_bytes()[:20])
    assert run(study_file, tmp_path).units[0].result().scores == expected


def test_making_a_stage_again_changes_no_link_to_its_files(study_file, tmp_path):
    unit = run(study_file, tmp_path).units[0]
    unit.history()
    folder = unit._pipeline.captioner.folder
    (link := tmp_path / "link").hardlink_to(folder / "weights.safetensors")
    link.write_bytes(b"earlier weights")
    (folder / "manifest.json").unlink()
    unit.history()
    assert link.read_bytes() == b"earlier weights" and load_file(folder / "weights.safetensors")


def test_a_disk_that_fills_at_each_write_in_turn_loses_nothing(study_file, tmp_path, monkeypatch):
    expected = run(study_file, tmp_path / "unbroken").units[0].predictions()
    failed, replace = set(), Path.replace

    def fail_once(scratch, path):
        if path not in failed:
            failed.add(path)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", fail_once)
    predictions, attempts = None, 0
    while predictions is None and attempts < 100:
        attempts += 1
        try:
            predictions = run(study_file, tmp_path / "broken").units[0].predictions()
        except OSError as error:
            assert error.errno == errno.ENOSPC
    assert predictions == expected and attempts > 20


def test_a_kill_in_every_stage_gives_the_unbroken_result(tmp_path):
    command = [sys.executable, Path(__file__).with_name("killed_runs.py"), tmp_path, *MINIATURE]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert finished.returncode == 0, finished.stderr
    assert (tmp_path / "killed.json").read_text() == (tmp_path / "unbroken.json").read_text()
    killed, stages = ({each.name for each in (tmp_path / at).iterdir()} for at in ("kills", "killed/vcap-cache"))
    assert killed == stages - {"locks", "checksums.json"} and len(killed) == 15
    assert "resuming after epoch 2" in finished.stderr


def test_two_runs_share_one_cache(study_file, tmp_path):
    code = (
        "import sys; from vcap_lib import Study; "
        "print(Study(sys.argv[1], out=sys.argv[2]).unit('advinf').predictions())"
    )
    commands = [[sys.executable, "-c", code, study_file, tmp_path / name] for name in "ab"]
    processes = [subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for each in commands]
    (first, first_log), (second, second_log) = (process.communicate() for process in processes)
    assert [process.returncode for process in processes] == [0, 0] and first == second
    assert sum(", validation cross-entropy" in log for log in (first_log, second_log)) == 1  # only one has trained


def test_two_processes_under_torchrun_train_the_weights_of_one(study_file, tmp_path):
    # Dropout draws differently in each process, so it is off.
    settings = ["generator.dropout=0", "generator.learning_rate=0.001", "selector=greedy", "run=[advinf]"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = [f"--set={setting}" for setting in settings]
    command = ["-m", "vcap_lib", "run", study_file, "--no-notebooks", "--out", tmp_path / "two/run"]
    subprocess.run([*launch, *command, *options], check=True)
    Study(study_file, out=tmp_path / "one/run", settings=settings).unit().captioner()
    one, two = (load_file(next((tmp_path / home).glob("*/captioner/*/weights.safetensors"))) for home in ("one", "two"))
    for name, weights in one.items():
        assert two[name].numpy() == pytest.approx(weights.numpy(), abs=1e-4), name
    assert (tmp_path / "two/run/index.html").exists()


def test_a_file_that_is_damaged_at_its_old_size_is_made_again(study_file, tmp_path):
    expected = run(study_file, tmp_path).units[0].history()
    (file,) = (tmp_path / "vcap-cache").glob("captioner/*/history.json")
    before = file.stat()
    file.write_text(file.read_text().replace("1", "2"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(study_file, tmp_path).units[0].history().equals(expected)


def test_an_emptied_part_with_an_emptied_manifest_is_made_again(study_file, tmp_path):
    expected = run(study_file, tmp_path, "selector=greedy").units[0].predictions()
    for file in (tmp_path / "vcap-cache").glob("*/*/*"):
        file.write_bytes(b"")
    assert run(study_file, tmp_path, "selector=greedy").units[0].predictions() == expected


def test_the_command_shows_the_space_and_removes_only_what_is_named(vcap, study_file, tmp_path):
    run(study_file, tmp_path, "selector=greedy").units[0].predictions()
    root = tmp_path / "vcap-cache"
    Entry(root / "captioner" / ("0" * 16)).begin({"stage": "captioner"})
    (root / "captioner" / ("0" * 16) / "checkpoint.safetensors").write_bytes(bytes(5_000_000))
    stage, size, *counts = vcap("cache", "--cache", root)[1].splitlines()[1].split()
    assert (stage, size[:3], size[-2:], counts) == ("captioner", "5.0", "MB", ["2", "1"])
    for wrong in (["../data", "--remove"], ["--remove"]):
        assert vcap("cache", *wrong, "--cache", root)[0] == 2
    with FileLock(root / "locks" / f"{'0' * 16}.lock"):
        assert "stays" in vcap("cache", "unfinished", "--remove", "--cache", root)[2]
    assert "Removed 2 entries" in vcap("cache", "unfinished", "predictions", "--remove", "--cache", root)[1]
    work = run(study_file, tmp_path, "selector=greedy")
    work.units[0].predictions()
    assert [name.partition("/")[0] for name in work.builder.seconds] == ["predictions"]


def test_folders_that_vcap_did_not_make_are_never_removed(vcap, study_file, tmp_path):
    run(study_file, tmp_path).units[0].vocabulary()
    for root, status in ((tmp_path / "vcap-cache", 0), (tmp_path / "project", 2)):
        own = [root / f"frames/{'a' * 32}/1.jpg", root / f"captioner/{'b' * 16}/manifest.json", root / "locks/my.lock"]
        for file in own:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text('{"files": {}}')
        assert vcap("cache", "unfinished", "--remove", "--cache", root)[0] == status
        assert vcap("cache", "frames", "--remove", "--cache", root)[0] == 2
        assert all(file.exists() for file in own)


def test_asking_writes_nothing(vcap, study_file, tmp_path):
    def ask():
        before = {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")}
        work = run(study_file, tmp_path, "selector=greedy")
        finished = [stage.is_finished() for stage in work.units[0]._pipeline.targets()]
        rows = len(work.study.table())
        assert vcap("run", study_file, "--out", tmp_path / "run", "--dry-run")[0] == 0
        assert {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")} == before
        return sum(finished), rows

    assert ask() == (0, 0)
    run(study_file, tmp_path, "selector=greedy").units[0].result("val")
    assert ask() == (1, 1)


def test_a_key_holds_the_defaults_filled_in(study_file, tmp_path):
    def stage(*settings):
        return run(study_file, tmp_path, *settings).units[0]._pipeline.captioner

    default = stage().captioner.settings.decay
    assert stage().settings["options"]["decay"] == default
    assert stage().key == stage(f"generator.decay={default}").key != stage(f"generator.decay={default / 2}").key
