"""Studies that find their events. The tiny study's events last two seconds each, and its features show the borders."""

import json

import numpy as np
import pytest
from tiny import MINIATURE, write_study

from vcap_lib import InputError
from vcap_lib.captioning import Model
from vcap_lib.study import Study

DENSE = {"extends": "advinf", "protocol": "dense", "selector": "greedy", "also": []}
LEARNT = {"steps": 6, "dropout": 0, "epochs": 12, "batch_size": 4, "learning_rate": 0.02, "decay": 1}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    variants = {"true": DENSE, "found": DENSE | {"proposer": "learnt", "baseline": "true"}}
    return Study(write_study(folder, variants=variants, proposers={"learnt": LEARNT}), out=folder / "run")


def halves(timeline, gap=0):
    return [(timeline.duration / 2 + gap, timeline.duration + 5), (0, timeline.duration / 2)]


def tell_start(event):
    return [f"from {event.start:g} {event.steps().shape[1]}"]


def test_proposals_are_described_by_the_same_captioner_and_scored_against_the_true_events(study):
    true, equal = study.unit("true"), study.unit("true", overrides={"proposer": "equal", "proposers.equal.parts": 1})
    assert equal._pipeline.captioner.key == true._pipeline.captioner.key
    assert {name: [(e.start, e.end) for e in said] for name, said in equal.predictions().items()} == {
        video.id: [(0, video.duration)] for video in true.videos("val")
    }
    assert equal.result().signature == true.result().signature
    assert 0 < equal.result().scores["F1"] < true.result().scores["F1"] == pytest.approx(100)


@pytest.mark.parametrize("variant", ["attention-k1-sim", "best"])
def test_a_file_of_the_true_spans_gives_the_true_events_sentences(study, variant):
    given = {**json.loads((study.data / "val.json").read_text()), **json.loads((study.data / "test.json").read_text())}
    listed = {
        f"v_{name}": [{"segment": span, "score": 1} for span in given[name]["timestamps"][::-1]] for name in given
    }
    (study.data / "spans.json").write_text(json.dumps({"version": "1", "results": listed}))
    unit, video = study.unit(variant, overrides={"proposer": "spans.json"}), study.unit().videos("test")[1]
    assert unit.predictions("test") == study.unit(variant).predictions("test")
    assert unit.candidates(video)[0].equals(study.unit(variant).candidates(video)[0])


def test_a_video_that_a_file_lacks_counts_as_empty_and_an_edit_is_noticed(study, tmp_path):
    def unit(rows):
        (tmp_path / "spans.csv").write_text(f"video;start;end\r\n{rows}")
        return Study(study.file, out=study.out, settings=[f"proposer={tmp_path / 'spans.csv'}"]).unit("true")

    first = unit("val0;0;2\nval0;90;99\ntest0;0;1\n")
    assert first.result().coverage["videos_with_prediction"] == 1 and first.proposals()["val1"] == []
    assert any("outside their video, dropped: 1 (val0)" in line for line in first.remarks())
    assert unit("val0;0;1,5\ntest0;0;1\n").proposals()["val0"] == [(0, 1.5)]
    with pytest.raises(InputError, match="proposes nothing for the split 'test'"):
        unit("val0;0;2\n").proposals()


def test_a_function_captioner_does_not_reuse_its_answers_about_other_spans(study):
    own = {"captioner": tell_start}
    study.unit("true", overrides=own).predictions()
    said = study.unit("true", overrides=own | {"proposer": halves, "proposers.options": {"gap": 0.25}}).predictions()
    for video in study.unit().videos("val"):
        assert [e.sentences[0] for e in said[video.id]] == ["from 0 8", f"from {video.duration / 2 + 0.25:g} 8"]
        assert said[video.id][-1].end == video.duration


@pytest.mark.parametrize("proposer", ["commonest", "learnt"])
def test_spans_and_their_number_are_learnt(study, proposer):
    unit = study.unit("found", overrides={"proposer": proposer})
    for video in unit.videos("test"):
        assert np.allclose(unit.proposals("test")[video.id], [(e.start, e.end) for e in video.events], atol=0.01)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"proposer": "learned"}, "Did you mean 'learnt'"),
        ({"proposer": "absent.json"}, "no such file of proposals"),
        ({"proposer": "mine.py"}, "mine.py:propose"),
        ({"proposer": halves, "proposers.options": {"gaps": 1}}, "gaps"),
        ({"proposer": lambda timeline: [(0, float("nan"))]}, "should return pairs.*val0"),
        ({"proposer": lambda timeline: []}, "no span"),
        ({"streams.appearance.rows": "events"}, "true events only"),
    ],
)
def test_a_faulty_proposer_is_refused_by_its_cause(study, overrides, cause):
    with pytest.raises(InputError, match=cause):
        study.unit("found", overrides=overrides).proposals()


def test_dense_rows_get_a_table_and_timelines_of_their_own(study):
    study.run(["found", "s2vt"])
    dense, others = ((study.out / f"tables/{name}.md").read_text() for name in ("dense", "all_systems"))
    assert "| F1 | METEOR | CIDEr-D | SODA\\_c | Events | F1 gain |" in dense and "dense protocol" in dense
    assert "| found " in dense and "| s2vt " not in dense and "| s2vt " in others and "| found " not in others
    page = (study.out / "index.html").read_text()
    assert "SODA_c gain" in page and "figures/timeline_found_1.png" in page


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    return Study("demo", out=tmp_path_factory.mktemp("filmed") / "run", settings=MINIATURE)


@pytest.mark.parametrize("proposer", ["equal", "changes", "commonest", "learnt", halves])
def test_a_saved_model_finds_in_a_file_what_its_study_found_in_the_features(filmed, tmp_path, proposer):
    unit = filmed.unit("dense", overrides={"proposer": proposer})
    model = Model(unit.save_model(tmp_path / "saved").rename(tmp_path / "moved"), trust_code=True)
    for video in unit.videos("test"):
        assert list(model.caption(unit.file(video)).events) == unit.predictions("test")[video.id]
