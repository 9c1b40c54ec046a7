"""What is said in videos: transcripts that come cut into events, and timed lines that any span can be cut from."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json
from vcap_lib.base.settings import validated
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import Caption, Name, Video

type Transcripts = dict[str, dict[str, list[str]]]
"""Lines of speech by the video's id, and then by the event's."""


def read_transcripts(path: Path, videos: Iterable[Video], encoding: str | None = None) -> Transcripts:
    """From JSON with a text or a list of lines under `VIDEO_EVENT`, or under `VIDEO` for a video of one event."""
    listed = validated(TypeAdapter(dict[Name, list[Caption] | Caption | None]), read_json(path, encoding), str(path))
    events = {video.id: [str(event.id) for event in video.events] for video in videos}
    clips = matching_ids(listed, [name for name, ids in events.items() if len(ids) == 1])
    owners = matching_ids({key.rpartition("_")[0] for key in listed}, events)

    found: Transcripts = {}
    for key, said in listed.items():
        name, _, event = key.rpartition("_")
        if key in clips:
            video = clips[key]
            event = events[video][0]
        elif name in owners and event in events[owners[name]]:
            video = owners[name]
        else:
            continue
        lines = said if isinstance(said, list) else (said or "").splitlines()
        found.setdefault(video, {})[event] = [" ".join(line.split()) for line in lines if line.strip()]
    if not found:
        video, ids = next(iter(events.items()))
        raise InputError(
            f"{path}: holds no transcript of an annotated event, such as '{video}_{ids[0]}'. "
            f"It has {some(listed, 2) or 'none'}"
        )
    return found
