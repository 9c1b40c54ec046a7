"""What a metric that looks at the videos reads in a study, and what its key knows that by."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Event, Video
from vcap_lib.features.spans import SpanReader, events_in
from vcap_lib.features.streams import event_steps

if TYPE_CHECKING:
    from vcap_lib.study.stages.events import StreamSource
    from vcap_lib.study.stages.sources import Sources


class FrameStage(Stage):
    """A folder for the vectors of a backbone that no stream has. Metrics add to it, under checksums of the pixels."""

    name = "frames"

    def __init__(self, sources: "Sources", backbone: str) -> None:
        self.label = f"({backbone})"
        super().__init__(sources.cache, {"backbone": sources.backbone(backbone)})

    def checked_files(self) -> list[Path]:
        return []


class StreamReader(SpanReader):
    """A span's features are the rows of a study's stream."""

    def __init__(self, stream: "StreamSource", layout: tuple[float, bool]) -> None:
        super().__init__(stream.sources.dataset.media, layout)
        self._stream = stream
        self._annotated = {video.id: video for video in stream.sources.dataset.videos}

    def has_features(self) -> bool:
        return True

    def features(self, video: Video, span: tuple[float, float], backbone: str) -> np.ndarray:
        video = self._annotated[video.id]  # with the events that have no caption, which have rows too
        settings = self._stream.settings
        rows = self._stream.rows(video)
        if rows is None:
            return super().features(video, span, backbone)
        if settings.rows == "events" or settings.from_label:
            events = event_steps(rows, video, settings, len(rows.vectors))
            return np.concatenate([events[at][0] for at in events_in(video, span)])
        return event_steps(rows, replace(video, events=(Event((), *span),)), settings, len(rows.vectors))[0][0]
