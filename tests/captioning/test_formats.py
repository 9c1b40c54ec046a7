import json

import av
import pytest
from bs4 import BeautifulSoup
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.captioning import render
from vcap_lib.data import Event, Video

MARKUP = "<b>a</b> & {\\an8} b --> c\n\nd"
VIDEO = Video("<i>clip", (Event(("a dog runs",), 0, 59.9996), Event((MARKUP,), 59.9996, 3725.25)), 3725.25)


def test_text_rounds_its_times_without_a_sixtieth_second():
    assert render({"clip.mp4": VIDEO}).startswith("clip.mp4\n  0:00.0 - 1:00.0  a dog runs\n  1:00.0 - 1:02:05.2  ")


def test_json_is_a_submission():
    first, _ = json.loads(render({"clip.mp4": VIDEO}, "json"))["results"][VIDEO.id]
    assert first == {"sentence": "a dog runs", "timestamp": [0, 59.9996]}


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_ffmpeg_reads_the_subtitles_as_two_cues_without_markup(tmp_path, format):
    (file := tmp_path / f"clip.{format}").write_text(render({"clip.mp4": VIDEO}, format), encoding="utf-8")
    with av.open(str(file)) as container:
        cues = [(cue.pts, cue.duration, bytes(cue)) for cue in container.demux() if cue.size]
    assert [cue[:2] for cue in cues] == [(0, 60_000), (60_000, 3_665_250)]
    assert b"<" not in cues[1][2] and cues[1][2].endswith(b"c d")


def test_subtitles_are_for_one_video():
    with pytest.raises(InputError, match="one video"):
        render({"a.mp4": VIDEO, "b.mp4": VIDEO}, "srt")


def test_the_page_keeps_text_as_text_and_links_the_video_relatively(tmp_path):
    file = write_video(tmp_path / "my films/#1.mp4", [0, 100, 200], codec="h264")
    page = BeautifulSoup(render({file: VIDEO}, "html", tmp_path / "pages"), "html.parser")
    assert page.video["src"] == "../my%20films/%231.mp4" and page.h1.text == VIDEO.id and not page.find(["b", "i"])
    assert [button["title"] for button in page.select(".timeline button")] == ["a dog runs", MARKUP]
