"""Speech in a study and in its saved models: transcripts by event, subtitles, and Whisper's cached stage."""

import json
import shutil

import pytest
from tiny import BACKBONE, write_study, write_video

from vcap_lib import Captioner, InputError, Model, Study
from vcap_lib.data.model import Event
from vcap_lib.features.whisper import Whisper
from vcap_lib.text.phrases import Phrase

SRT = "1\n00:00:00,200 --> 00:00:01,800\n{}\n\n2\n00:00:02,200 --> 00:00:03,800\n{}\n"


def repeat(event):
    return [" / ".join(event.speech) or "nothing"]


class Borrower(Captioner):
    needs = frozenset({"borrowed"})

    def write(self, events, numbers, earlier, search):
        texts = events.speech.__getitem__ if events.borrow_from == "speech" else events.neighbours.captions
        return [texts(number)[:1] or ["nothing"] for number in numbers]


def halves(timeline):
    return [(0, timeline.duration / 2), (timeline.duration / 2, timeline.duration)]


def open_study(folder, speech, **changes):
    file = write_study(folder, (8, 2, 2), also=[], **{"selector": "greedy"} | changes)
    return Study(file, out=folder / "run", settings=[f"data.speech={speech}"])


def said(study, captioner=repeat, **changes):
    predictions = study.unit("advinf", overrides={"captioner": captioner, **changes}).predictions("test")
    return {name: [event.sentences[0] for event in events] for name, events in predictions.items()}


def filmed_study(folder, speech, **changes):
    """Videos of four seconds, with the steps 2 and 5 of YouCook2's layout."""
    steps = [{"segment": [0, 2], "id": 2, "sentence": "a dog runs"}, {"segment": [2, 4], "id": 5, "sentence": "a cat"}]
    splits = {"a": "training", "b": "validation", "c_1": "testing", "d": "testing"}
    for number, name in enumerate(splits):
        write_video(folder / "videos" / f"{name}.mp4", [50 + 40 * number] * 16)
    database = {name: {"subset": split, "duration": 4, "annotations": steps} for name, split in splits.items()}
    (folder / "steps.json").write_text(json.dumps({"database": database}))
    data = {"annotations": "steps.json", "videos": "videos"}
    return open_study(folder, speech, **{"data": data, "streams": {}, "banks": [], "protocol": "sentence"} | changes)


def test_transcripts_go_by_the_step_s_id_and_not_by_its_position(tmp_path):
    transcripts = {"c_1_0": ["zero"], "c_1_1": ["one"], "c_1_2": ["two", " ", "more"], "c_1_5": "five", "d_2": None}
    (tmp_path / "said.json").write_text(json.dumps(transcripts))
    assert said(filmed_study(tmp_path, "said.json")) == {"c_1": ["two / more", "five"], "d": ["nothing"] * 2}


def test_only_the_stages_that_read_speech_depend_on_it(tmp_path):
    def keys(speech, text):
        (tmp_path / "said.json").write_text(json.dumps({"test0_0": [text]}))
        study = open_study(tmp_path, speech)
        units = [study.unit("advinf"), study.unit("attention-k1"), study.unit("advinf", 0, {"captioner": repeat})]
        return [unit._pipeline.targets()[0].key for unit in units]

    first, edited, without = keys("said.json", "one"), keys("said.json", "other"), keys("null", "one")
    assert first[0] == edited[0] == without[0]
    assert len({*first[1:], *edited[1:], *without[1:]}) == 6


def test_borrowed_text_is_speech_unless_the_study_says_banks(tmp_path):
    (tmp_path / "said.json").write_text(json.dumps({"test0_0": ["spoken"]}))
    study = open_study(tmp_path, "said.json")
    assert said(study, Borrower)["test0"][0] == "spoken"
    assert said(study, Borrower, borrow_from="banks")["test0"][0].startswith("A ")


@pytest.mark.parametrize(
    ("speech", "changes", "message"),
    [
        ("said.json", {"proposer": halves}, "give those events away"),
        ("others.json", {}, "no transcript of an annotated event, such as 'train0_0'"),
        ("from-one.json", {}, "Count events from 0"),
        ("test.json", {}, "holds the true captions"),
        ("empty", {}, "holds no subtitles of a captioned video"),
        ("whisper", {}, "`data.videos` holds none"),
        ("null", {}, "gives no `data.speech`"),
    ],
)
def test_speech_that_cannot_serve_is_refused(tmp_path, speech, changes, message):
    (tmp_path / "said.json").write_text('{"test0_0": ["spoken"]}')
    (tmp_path / "others.json").write_text('{"elsewhere_0": ["spoken"]}')
    (tmp_path / "from-one.json").write_text(json.dumps({f"test0_{number}": "spoken" for number in (1, 2, 3)}))
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=message):
        said(open_study(tmp_path, speech), **changes)


def test_subtitles_are_cut_by_the_events_that_are_described(tmp_path):
    (tmp_path / "subs").mkdir()
    (tmp_path / "subs" / "c_1.en.srt").write_text(SRT.format("first [door slams]", "second"))
    (tmp_path / "subs" / "d.srt").write_text(SRT.format("♪ la la ♪", "(applause)"))
    study = filmed_study(tmp_path, "subs", streams={"appearance": {"backbone": BACKBONE, "size": 32}})
    assert said(study) == {"c_1": ["first", "second"], "d": ["nothing"] * 2}
    assert said(study, proposer=lambda timeline: [(0, 4)], protocol="dense")["c_1"] == ["first / second"]


def test_each_video_is_transcribed_once_whatever_its_name(tmp_path, monkeypatch):
    heard = []

    def transcribe(whisper, video):
        heard.append(video.stem)
        return [Event((f"this is {video.stem}",), 2.5, 3.5)]

    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    whisper = {"model": str(tmp_path / "model")}
    (tmp_path / "model").mkdir()
    assert said(filmed_study(tmp_path, "whisper", whisper=whisper))["d"] == ["nothing", "this is d"]
    study = filmed_study(tmp_path, "whisper", whisper=whisper)
    shutil.copy(tmp_path / "videos" / "a.mp4", tmp_path / "videos" / "d.mp4")
    write_video(tmp_path / "videos" / "a.mp4", [0] * 16)
    assert said(study)["d"] == ["nothing", "this is a"]
    assert heard == ["a", "b", "c_1", "d", "a"]


def test_a_network_reads_the_phrases_of_speech_without_a_bank_and_so_does_its_saved_model(tmp_path):
    (tmp_path / "subs").mkdir()
    chat = "My friend, my uncle, my aunt, my car, my boat, my bike, my desk, my lamp, my shoe and my hat are here."
    for file in ("subs/d.srt", "videos/d.srt"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(SRT.format(f"{chat} Look at the dog.", "[Music]"))
    unit = filmed_study(tmp_path, "subs", streams={"appearance": {"backbone": BACKBONE, "size": 32}}).unit("concat")
    video = unit.videos("test")[1]
    assert unit.phrases(video, 0)[:2] == [Phrase("dog", "noun"), Phrase("friend", "noun")]
    assert len(unit.phrases(video, 0)) == 10 and unit.phrases(video, 1) == []

    model = Model(unit.save_model(tmp_path / "saved"))
    given = []
    describe = model._describe
    model._describe = lambda events, spans: given.append(events) or describe(events, spans)
    captioned = model.caption(tmp_path / "videos" / "d.mp4", [(0, 2), (2, 4)])
    assert given[0].auxiliary.phrases(0, 1) == unit.phrases(video, 0)
    assert [each.sentences for each in captioned.events] == [each.sentences for each in unit.predictions("test")["d"]]


def test_a_study_without_streams_trains_on_speech_and_its_model_captions_a_file(tmp_path):
    for folder in ("subs", "videos"):
        (tmp_path / folder).mkdir()
        for name in "abd":
            (tmp_path / folder / f"{name}.srt").write_text(SRT.format("see the dog run", "and now the cat"))
    study = filmed_study(tmp_path, "subs", selector=None)
    unit = study.unit("transformer-copy")
    assert unit.settings.selector == "beam"
    captioned = Model(unit.save_model(tmp_path / "saved")).caption(tmp_path / "videos" / "d.mp4", [(0, 2), (2, 4)])
    assert [each.sentences for each in captioned.events] == [each.sentences for each in unit.predictions("test")["d"]]
    with pytest.raises(InputError, match="the visual discriminator needs features"):
        unit.predictions("test", "hybrid")


def test_a_copying_model_carries_its_word_vectors_and_is_trained_again_when_they_change(tmp_path):
    (tmp_path / "subs").mkdir()
    (tmp_path / "subs" / "a.srt").write_text(SRT.format("see the dog run", "and now the cat"))
    study = filmed_study(tmp_path, "subs")
    saved = study.unit("transformer-copy").save_model(tmp_path / "saved")
    assert (saved / "word-vectors-glove.txt").read_text() == (tmp_path / "glove.txt").read_text()

    (tmp_path / "other.txt").write_text("dog 1 0\ncat 0 1\n")
    for variant, is_same in (("transformer", True), ("transformer-copy", False)):
        first, other = (study.unit(variant, 0, changes) for changes in ({}, {"text.vectors": "other.txt"}))
        assert (first._pipeline.captioner.key == other._pipeline.captioner.key) == is_same
