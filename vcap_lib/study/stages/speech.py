"""What is said in the study's videos."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.hub import model_source
from vcap_lib.base.progress import progress
from vcap_lib.cache.keys import UNREADABLE, digest
from vcap_lib.cache.stage import Chunk, Stage
from vcap_lib.data.media import files_under
from vcap_lib.data.model import Event, Video
from vcap_lib.data.speech import Transcripts, find_subtitles, lines_in, read_transcripts, spoken
from vcap_lib.data.subtitles import SUBTITLE_SUFFIXES, read_subtitles
from vcap_lib.features.whisper import Whisper, WhisperSettings
from vcap_lib.study.stages.sources import Sources

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class SpeechStage(Stage):
    name = "speech"

    def lines(self, videos: Sequence[Video]) -> list[list[str]]:
        """For each event of these videos, the lines that are said in it."""
        raise NotImplementedError

    def coverage(self) -> str:
        """How much of the data has speech. It refuses files that cannot serve, and builds nothing."""
        raise NotImplementedError


class TranscriptStage(SpeechStage):
    """Transcripts that come cut into the annotated events."""

    def __init__(self, sources: Sources, file: str) -> None:
        self.sources = sources
        self.file = file
        ids = None
        if sources.can_be_read:
            ids = digest([[event.id for event in video.events] for video in sources.dataset.videos])
        settings = {
            "transcripts": sources.content(file),
            "encoding": sources.settings.encoding,
            "annotations": sources.annotations,
            "event_ids": ids,
        }
        super().__init__(sources.cache, settings, [sources.demo], modules=sources.reader_modules)

    def _read(self) -> Transcripts:
        sources = self.sources
        return read_transcripts(sources.path(self.file), sources.dataset.videos, sources.settings.encoding)

    def validate(self) -> None:
        if self.sources.can_be_read:
            self._read()

    def coverage(self) -> str:
        with_lines = sum(bool(lines) for video in self._read().values() for lines in video.values())
        return (
            f"transcripts of {with_lines:,} of {sum(len(each.events) for each in self.sources.dataset.videos):,} events"
        )

    def make(self, builder: "Builder") -> None:
        write_json(self.folder / "speech.json", {"format": 1, "transcripts": self._read()}, indent=None)

    @cached_property
    def _transcripts(self) -> Transcripts:
        return read_json(self.folder / "speech.json")["transcripts"]

    def lines(self, videos: Sequence[Video]) -> list[list[str]]:
        said = self._transcripts
        return [said.get(video.id, {}).get(str(event.id), []) for video in videos for event in video.events]


class TimedSpeechStage(SpeechStage):
    """Lines with their times, which are cut by whichever events are described."""

    def _read(self) -> dict[str, list[Event]]:
        raise NotImplementedError

    def make(self, builder: "Builder") -> None:
        listed = {name: list(map(_as_row, lines)) for name, lines in self._read().items()}
        write_json(self.folder / "speech.json", {"format": 1, "lines": listed}, indent=None)

    @cached_property
    def _timed(self) -> dict[str, list[Event]]:
        listed = read_json(self.folder / "speech.json")["lines"]
        return {name: [Event(*row) for row in rows] for name, rows in listed.items()}

    def lines(self, videos: Sequence[Video]) -> list[list[str]]:
        said = self._timed
        return [
            lines_in(said.get(video.id, []), *each.span(video.duration)) for video in videos for each in video.events
        ]


def _as_row(line: Event) -> tuple[str, float, float]:
    return line.sentences[0], line.start, line.end


class SubtitleStage(TimedSpeechStage):
    """From a folder with a file of subtitles for each video."""

    label = "(subtitles)"

    def __init__(self, sources: Sources, folder: str) -> None:
        self.sources = sources
        self.subtitles = sources.path(folder)
        settings = {
            "subtitles": sources.content(folder),
            "encoding": sources.settings.encoding,
            "annotations": sources.annotations,
        }
        super().__init__(sources.cache, settings, [sources.demo], modules=sources.reader_modules)

    def _files(self) -> dict[str, Path]:
        ids = [video.id for video in self.sources.dataset.videos]
        files = find_subtitles(self.subtitles, files_under(self.subtitles, SUBTITLE_SUFFIXES), ids)
        if not files:
            raise InputError(f"{self.subtitles}: holds no subtitles of a captioned video, such as {ids[0]}.srt or .vtt")
        return files

    def _read(self) -> dict[str, list[Event]]:
        files = progress(self._files().items(), "reading subtitles")
        return {name: spoken(read_subtitles(file, self.sources.settings.encoding)) for name, file in files}

    def validate(self) -> None:
        if self.sources.can_be_read:
            self._files()

    def coverage(self) -> str:
        return f"subtitles of {sum(map(bool, self._read().values())):,} of {len(self.sources.dataset.videos):,} videos"


class TranscriptionStage(Stage):
    """All studies with these settings share its folder, which has a file for each video, named by its content."""

    name = "transcription"

    def __init__(self, sources: Sources, settings: WhisperSettings) -> None:
        self.sources = sources
        self.whisper_settings = settings
        self.label = f"({settings.model})"
        source = model_source(settings.model)
        model = source if isinstance(source, Path) else sources.cache.checksums.commit_of(settings.model, source)
        super().__init__(sources.cache, {"model": model, "language": settings.language}, [sources.demo])
        self.reads = self.inputs
        # The folder keeps its name, and this tells the stage from one of other videos.
        self.key += digest(repr(sources.media))

    @cached_property
    def _files(self) -> dict[str, Path]:
        """By the id of each video whose file can be read."""
        contents = self.sources.video_contents.items()
        return {name: self.folder / f"{each.hash}.json" for name, each in contents if each.hash != UNREADABLE}

    def _damaged_or_missing(self) -> list[Path]:
        """A power cut can empty a file that was renamed into place."""
        return [file for file in self._files.values() if not file.exists() or not file.stat().st_size]

    def is_finished(self) -> bool:
        has_videos = self.sources.demo.is_finished() if self.sources.demo else self.sources.can_be_read
        return has_videos and super().is_finished() and not self._damaged_or_missing()

    def checked_files(self) -> list[Path]:
        """None, as other studies add to them."""
        return []

    def validate(self) -> None:
        if self.sources.can_be_read and not self.sources.dataset.media:
            raise InputError("`data.speech: whisper` transcribes the videos, and `data.videos` holds none of them")

    def chunks(self, builder: "Builder") -> list[Chunk]:
        whisper = Whisper(self.whisper_settings)  # for as long as the chunks are being made
        for file in self._files.values():
            if file.exists() and not file.stat().st_size:
                file.unlink(missing_ok=True)

        def write(video: str) -> None:
            content = self.sources.video_contents[video]
            lines = whisper.transcribe(content.path)
            if self.cache.checksums.of(content.path) != content:
                raise InputError(f"{content.path} has changed since the study was opened. Open it again")
            write_json(self._files[video], {"format": 1, "lines": list(map(_as_row, lines))})

        files = self._files.items()
        return [Chunk(f"{self.folder.name}-{file.stem}", [file], partial(write, name)) for name, file in files]

    def read(self) -> dict[str, list[Event]]:
        return {name: [Event(*row) for row in read_json(file)["lines"]] for name, file in self._files.items()}


class WhisperStage(TimedSpeechStage):
    """The study's own videos, gathered from all that have been transcribed."""

    label = "(transcribed)"

    def __init__(self, sources: Sources, settings: WhisperSettings) -> None:
        self.transcription = TranscriptionStage(sources, settings)
        super().__init__(sources.cache, {"files": sources.media}, [self.transcription])

    def _read(self) -> dict[str, list[Event]]:
        return self.transcription.read()

    def coverage(self) -> str:
        stage = self.transcription
        return f"transcribed by {stage.whisper_settings.model} from {len(stage.sources.dataset.media):,} video files"
