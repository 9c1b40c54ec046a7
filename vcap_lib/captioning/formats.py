"""Captioned videos as text, JSON, subtitles, or a page with a player."""

import base64
import html
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from PIL import ImageOps

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.progress import say
from vcap_lib.captioning.confidence import scored_sentences
from vcap_lib.data.model import Event, Video
from vcap_lib.data.predictions import as_submission
from vcap_lib.features.events import lanes
from vcap_lib.features.frames import frames_at, picture, timed_frames
from vcap_lib.report.media import address, frame_rate, playable
from vcap_lib.report.templates import filled

FORMATS = ("text", "json", "vtt", "srt", "html", "sidecar")
MAX_EMBEDDED_SECONDS = 300


def render(
    videos: Mapping[Path, Video], format: str = "text", beside: Path | None = None, origin: Mapping[str, str] = {}
) -> str:
    """`videos` are by their files. Subtitles and a sidecar take one. JSON also gets the keys of `origin`.

    A page that will lie in the folder `beside` links relatively, and a playable copy is written there if it needs one.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "json":
        submission = as_submission({video.id: list(video.events) for video in videos.values()})
        return json.dumps({**submission, **origin}, indent=1) + "\n"
    if format == "html":
        return _page({Path(file): video for file, video in videos.items()}, beside)
    if format == "text":
        return "\n".join(
            f"{file}\n" + "".join(f"  {_clock(e.start)} - {_clock(e.end)}  {_with_scores(e)}\n" for e in video.events)
            for file, video in videos.items()
        )
    if len(videos) != 1:
        raise InputError(
            f"a {'sidecar' if format == 'sidecar' else 'subtitle'} file is for one video, not {len(videos)}"
        )
    (video,) = videos.values()
    return paragraph(video) if format == "sidecar" else _subtitles(video, format)


def paragraph(video: Video) -> str:
    """The sentences of all events, on one line."""
    return " ".join(word for event in video.events for word in event.sentences[0].split())


def _with_scores(event: Event) -> str:
    scored = (f"{text} [{score:.0f}{'?' if doubtful else ''}]" for text, score, doubtful in scored_sentences(event))
    return " ".join(scored) or event.sentences[0]


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else f"{minutes}") + f":{tenths / 10:04.1f}"


def _subtitles(video: Video, format: str) -> str:
    def stamp(seconds: float) -> str:
        whole, thousandths = divmod(round(1000 * seconds), 1000)
        mark = "." if format == "vtt" else ","
        return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{mark}{thousandths:03d}"

    def text(sentence: str) -> str:
        line = " ".join(sentence.split())  # an empty line would end the cue
        # SRT has no escapes, and players read both kinds of bracket as markup.
        return html.escape(line, quote=False) if format == "vtt" else line.translate(str.maketrans("<>{}", "‹›()"))

    cues = (
        f"{number}\n{stamp(event.start)} --> {stamp(max(event.end, event.start + 0.001))}\n"
        f"{text(event.sentences[0])}\n\n"
        for number, event in enumerate(video.events, 1)
    )
    return ("WEBVTT\n\n" if format == "vtt" else "") + "".join(cues)


def _page(videos: Mapping[Path, Video], beside: Path | None) -> str:
    players = []
    for file, video in videos.items():
        rate = frame_rate(file, video)
        thumbnails = _thumbnails(file, video, rate)
        players.append(
            (
                video,
                _source(file, video, rate, beside),
                thumbnails,
                lanes((event.start, event.end) for event in video.events),
            )
        )
    return filled(Path(__file__).with_name("player.html"), players=players, clock=_clock, scored=scored_sentences)


def _source(file: Path, video: Video, folder_rate: float, beside: Path | None) -> str:
    """The address of what a browser can play. Without a folder to write to, the page itself holds a short copy."""
    from vcap_lib.report.playable import plays_as_it_is, write_playable

    try:
        if beside:
            return address(playable(file, Path(beside), folder_rate), beside)
        if not plays_as_it_is(file):
            if (video.duration or 0) > MAX_EMBEDDED_SECONDS:
                raise InputError("it is too long to go inside the page. Give the page a folder, with --out DIR")
            write_playable(file, content := io.BytesIO(), folder_rate)
            return "data:video/mp4;base64," + base64.b64encode(content.getvalue()).decode()
    except InputError as error:
        say(f"warning: no playable copy of {file.name}: {error}")
    return address(file, beside) if beside else file.resolve().as_uri()


def _thumbnails(file: Path, video: Video, folder_rate: float) -> list[str]:
    """Each event's middle frame. They show the video even where the browser cannot play it."""
    middles = [(event.start + event.end) / 2 for event in video.events]

    def encoded() -> Iterator[str]:
        for _, frame in frames_at(timed_frames(file, folder_rate), sorted(middles)):
            ImageOps.contain(picture(frame), (240, 240)).save(content := io.BytesIO(), "JPEG")
            yield "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()

    by_time = dict(zip(sorted(middles), encoded(), strict=True))
    return [by_time[middle] for middle in middles]
