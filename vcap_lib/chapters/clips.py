"""Video for the chapter on a user's own: an edited clip to try it on, and a player for a notebook's cell."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import av
from IPython.display import HTML

from vcap_lib.base.errors import InputError
from vcap_lib.captioning.formats import render
from vcap_lib.data.model import Event, Video
from vcap_lib.report.playable import write_playable
from vcap_lib.study.unit import Unit

_SHOT_SECONDS, _RATE = 4, 4
_LONGEST_IN_A_CELL = 120  # seconds; the notebook's file holds the video


def write_edited_clip(path: Path, unit: Unit, videos: Sequence[Video]) -> list[Event]:
    """Join the videos' first events, each as a shot of four seconds. Returns the shots with their true sentences."""
    shots = [unit.pictures(video, _SHOT_SECONDS * _RATE)[0] for video in videos]
    if not all(shots):
        raise InputError("the study has no files of these videos. Set `video` to one of yours")
    width, height = (side + side % 2 for side in shots[0][0].size)  # H.264 needs even sides
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=_RATE, width=width, height=height, options={"crf": "10"})
        for shot in shots:
            for picture in shot:
                container.mux(stream.encode(av.VideoFrame.from_image(picture.resize((width, height)))))
        container.mux(stream.encode())
    return [
        Event(video.events[0].sentences, at * _SHOT_SECONDS, (at + 1) * _SHOT_SECONDS)
        for at, video in enumerate(videos)
    ]


def player(file: Path, captioned: Video) -> HTML:
    """The video with its captions as subtitles. Both lie inside the output, so it needs no file and no script."""
    if (captioned.duration or 0) > _LONGEST_IN_A_CELL:
        return HTML(f"<p>A video of over {_LONGEST_IN_A_CELL} seconds is too large for a cell. Use the page below.</p>")
    write_playable(file, content := io.BytesIO())
    video = base64.b64encode(content.getvalue()).decode()
    subtitles = base64.b64encode(render({file: captioned}, "vtt").encode()).decode()
    return HTML(
        f'<video controls style="width: 32rem; max-width: 100%; max-height: 24rem" src="data:video/mp4;base64,{video}">'
        f'<track default kind="captions" label="Captions" src="data:text/vtt;base64,{subtitles}"></video>'
    )
