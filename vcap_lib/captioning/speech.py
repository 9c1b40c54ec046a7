"""What is said in a new video: from its subtitles if it has any, and else from Whisper."""

from pathlib import Path

from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import say
from vcap_lib.data.model import Event
from vcap_lib.data.speech import find_subtitles, spoken
from vcap_lib.data.subtitles import SUBTITLE_SUFFIXES, read_subtitles
from vcap_lib.features.whisper import Whisper


def subtitles_beside(video: Path) -> Path | None:
    """The file that has the video's name. Captions that vcap wrote there are no speech."""
    named = [file for file in video.parent.iterdir() if file.name.lower().startswith(f"{video.stem.lower()}.")]
    files = [file for file in named if file.suffix.lower() in SUBTITLE_SUFFIXES and not _is_written_by_vcap(file)]
    return find_subtitles(video.parent, files, [video.stem]).get(video.stem)


def _is_written_by_vcap(file: Path) -> bool:
    file = file.resolve()
    return any(file.relative_to(folder).as_posix() in OutputFolder(folder).record() for folder in file.parents)


def said_in(video: Path, whisper: Whisper, encoding: str | None = None) -> list[Event]:
    """The lines of a file of subtitles beside the video, or of its subtitle track, or else those that Whisper hears."""
    from vcap_lib.features.sound import read_subtitle_track  # it needs PyAV

    if (file := subtitles_beside(video)) and (cues := read_subtitles(file, encoding)):
        source = file.name
    elif video.is_file() and (cues := read_subtitle_track(video)):
        source = "its subtitle track"
    else:
        cues = whisper.transcribe(video)
        source = "its sound"
    lines = spoken(cues)
    say(f"{video}: {len(lines):,} {'line' if len(lines) == 1 else 'lines'} of speech, from {source}")
    return lines
