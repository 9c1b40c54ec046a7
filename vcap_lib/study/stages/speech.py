"""What is said in the study's videos."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from vcap_lib.base.files import read_json, write_json
from vcap_lib.cache.keys import digest
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Video
from vcap_lib.data.speech import Transcripts, read_transcripts
from vcap_lib.study.stages.sources import Sources

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class SpeechStage(Stage):
    name = "speech"

    def lines(self, videos: Sequence[Video]) -> list[list[str]]:
        """For each event of these videos, the lines that are said in it."""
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

    def make(self, builder: "Builder") -> None:
        write_json(self.folder / "speech.json", {"format": 1, "transcripts": self._read()}, indent=None)

    @cached_property
    def _transcripts(self) -> Transcripts:
        return read_json(self.folder / "speech.json")["transcripts"]

    def lines(self, videos: Sequence[Video]) -> list[list[str]]:
        said = self._transcripts
        return [said.get(video.id, {}).get(str(event.id), []) for video in videos for event in video.events]
