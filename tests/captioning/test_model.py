"""Models that were trained on a miniature of the demo, and then taken away from their study."""

import json
import shutil
import tracemalloc
import wave

import av
import numpy as np
import pytest
from PIL import Image
from tiny import MINIATURE, write_video

from vcap_lib import InputError
from vcap_lib.captioning import Model
from vcap_lib.captioning.saved import CONFIG, WEIGHTS
from vcap_lib.study import Study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    # At temperature 0 the choice does not hang on a video's name, which seeds its samples.
    greedy = ["decoding.temperature=0", "selectors.best={temperature: 0, borrow: 3}", "generator.epochs=12"]
    return Study("demo", out=tmp_path_factory.mktemp("study") / "run", settings=[*MINIATURE, *greedy])


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    return study.unit("advinf").save_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(
    "variant", ["advinf", "attention-k1-sim", "s2vt", "transformer-phrases", "transformer-ngrams", "best", "retrieval"]
)
def test_a_saved_model_says_of_a_file_what_its_study_said_of_the_features(study, tmp_path, variant):
    unit = study.unit(variant, 0, {"selector": "expected"} if variant == "retrieval" else None)
    model = Model(unit.save_model(tmp_path / "saved").rename(tmp_path / "moved"))
    for video in unit.videos("test"):
        said = model.caption(unit.file(video), [(event.start, event.end) for event in video.events])
        assert [event.sentences for event in said.events] == [e.sentences for e in unit.predictions("test")[video.id]]


def test_interpolation_changes_the_captions_of_the_same_network_and_needs_a_network(study):
    mixed = study.unit("transformer-ngrams")
    assert mixed.history().equals(study.unit("transformer").history())
    assert mixed.predictions("test") != mixed.predictions("test", "greedy")
    with pytest.raises(InputError, match="needs a word-by-word network"):
        study.unit("retrieval", 0, {"selector": "interpolated"}).predictions()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.MKV", "ffv1"), ("a.avi", "mpeg4"), ("a.ts", "mpeg2video"), ("a.m4v", "mpeg4")]
)
def test_any_container_is_timed_from_zero_to_its_true_length(folder, tmp_path, name, codec):
    (event,) = Model(folder).caption(write_video(tmp_path / name, [90] * 50, 25, codec), "whole").events
    assert (event.start, event.end) == (0, pytest.approx(2)) and event.sentences[0]


def test_a_stream_that_states_no_length_is_measured(folder, tmp_path):
    file = write_video(tmp_path / "raw.m2v", [90] * 75, 25, "mpeg2video")
    with av.open(str(file)) as container:
        assert container.format.name == "mpegvideo"
    assert Model(folder).caption(file).duration == pytest.approx(3, abs=0.05)


def test_a_clip_of_one_frame_gets_one_sentence(folder, tmp_path):
    (event,) = Model(folder).caption(write_video(tmp_path / "still.mp4", [90])).events
    assert event.end == 0.25


def test_given_events_are_put_in_order_and_cut_to_the_video(folder, tmp_path):
    model, file = Model(folder), write_video(tmp_path / "a.mp4", [90] * 16)
    assert [(e.start, e.end) for e in model.caption(file, [(2, 9), (2, 0)]).events] == [(0, 2), (2, 4)]
    with pytest.raises(InputError, match="starts at 5 s, but the video ends at 4"):
        model.caption(file, [(5, 9)])


def test_found_events_with_one_sentence_are_joined_and_given_ones_are_not(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.captioning.model.find_scenes", lambda *_: [(0, 2), (2, 4)])
    monkeypatch.setattr("vcap_lib.captioning.model.polished", lambda _: "The same.")
    (frames := tmp_path / "a").mkdir()
    for second in range(4):
        Image.linear_gradient("L").save(frames / f"{second}.png")
    found, given = (Model(folder, tidy=True).caption(frames, events).events for events in ("auto", [(0, 2), (2, 4)]))
    assert [(e.start, e.end) for e in found] == [(0, 4)] and len(given) == 2


def test_pictures_are_not_kept_as_the_video_grows(folder, tmp_path):
    model, peaks = Model(folder), []
    for frames in (4, 40, 400):  # the first loads the backbone
        file = write_video(tmp_path / f"{frames}.mp4", [90] * frames, 2, size=(320, 240))
        tracemalloc.start()
        model.caption(file, "whole")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 360 * 32 * 32 * 3  # less than the added frames at the backbone's own size


def test_files_without_pictures_are_refused_by_name_and_the_others_captioned(folder, tmp_path, vcap):
    with wave.open(str(tmp_path / "song.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.zeros(8000, np.int16).tobytes())
    (tmp_path / "broken.mp4").write_text("no video")
    bad = [tmp_path / name for name in ("song.wav", "broken.mp4", "absent.mp4")]
    good = write_video(tmp_path / "good.mp4", [90] * 4)
    status, out, err = vcap("caption", *bad, good, "--model", folder, "--format", "json")
    assert status == 2 and list(json.loads(out)["results"]) == ["good"] and all(str(file) in err for file in bad)


def test_two_videos_of_one_name_get_a_subtitle_file_each(folder, tmp_path, vcap):
    files = [write_video(tmp_path / part / "clip.mp4", [90] * 4) for part in "ab"]
    assert vcap("caption", *files, "--model", folder, "--format", "srt")[0] == 2
    assert vcap("caption", *files, "--model", folder, "--format", "srt", "--out", tmp_path / "out")[0] == 0
    assert sorted(file.name for file in (tmp_path / "out").glob("*.srt")) == ["clip-1.srt", "clip-2.srt"]


def test_videos_of_one_name_keep_their_own_files_over_separate_calls(folder, tmp_path, vcap):
    def written(file, format):
        return vcap("caption", file, "--model", folder, "--format", format, "--out", tmp_path / "out")[1].split("/")[-1]

    a, b = (write_video(tmp_path / part / "clip.mp4", [90] * 4) for part in "ab")
    calls = [written(a, "srt"), written(b, "vtt"), written(b, "srt"), written(a, "srt")]
    assert "".join(calls).split() == ["clip.srt", "clip-1.vtt", "clip-1.srt", "clip.srt"]
    assert written(write_video(a, [20] * 8), "srt") == "clip-2.srt\n"
    assert not (tmp_path / "out/outdated").exists()


def test_captions_replace_neither_a_user_s_subtitles_nor_corrections_nor_the_events(folder, tmp_path, vcap):
    caption = ["caption", write_video(tmp_path / "clip.mp4", [90] * 4), "--model", folder, "--out", tmp_path]
    assert [vcap(*caption, "--format", format)[0] for format in ("vtt", "json")] == [0, 0]
    for format in ("srt", "vtt"):
        (file := tmp_path / f"clip.{format}").write_text("mine")
        status, _, err = vcap(*caption, "--format", format)
        assert status == 2 and file.name in err and file.read_text() == "mine"
    status, _, err = vcap(*caption, "--format", "json", "--events", tmp_path / "clip.json")
    assert status == 2 and "holds the events" in err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [(WEIGHTS, "cut", "damaged"), (CONFIG, '{"format": 99}', "later vcap"), (CONFIG, "{}", "about")],
)
def test_a_damaged_or_later_model_is_refused(folder, tmp_path, name, content, cause):
    (shutil.copytree(folder, tmp_path / "copy") / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        Model(tmp_path / "copy")


def test_a_model_of_stored_features_says_why_it_cannot_watch(study_file, tmp_path):
    with pytest.raises(InputError, match="names no `backbone`"):
        Model(Study(study_file, out=tmp_path / "run").unit("s2vt").save_model(tmp_path / "model"))


def test_a_file_of_events_that_is_not_unicode_needs_its_encoding(folder, tmp_path, vcap):
    (tmp_path / "events.csv").write_bytes("video,start,end\ncafé,1,3\n".encode("cp1252"))
    video = write_video(tmp_path / "café.mp4", [(200, 30, 30)] * 16)
    caption = ["caption", video, "--model", folder, "--events", tmp_path / "events.csv"]
    status, _, err = vcap(*caption)
    assert status == 2 and "line 2" in err and "--encoding cp1252" in err
    status, out, _ = vcap(*caption, "--encoding", "cp1252")
    assert status == 0 and "0:01.0 - 0:03.0" in out
    assert vcap(*caption, "--encoding", "no-such")[0] == 2
