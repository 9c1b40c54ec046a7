"""Finding the events of the validation and test videos, and pooling features over what was found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import PartName, short_name
from vcap_lib.base.progress import progress, say
from vcap_lib.captioning.proposers import Propose, ProposerData, named_proposer, within
from vcap_lib.data.events import read_events
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import Event, Remarks, Video
from vcap_lib.features.events import EventFeatures, Span, Timeline, write_event_features
from vcap_lib.features.streams import Rows, row_times
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.study.stages.captioner import TrainedStage
from vcap_lib.study.stages.events import AnnotatedStage, EventStage, StreamSource
from vcap_lib.study.stages.sources import Sources
from vcap_lib.training.loop import History, Task
from vcap_lib.training.proposing import Annotated

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


def timeline(video: Video, stream: StreamSource) -> Timeline:
    """It holds nothing of the video's events. Without an annotated duration, the features say how long it is."""

    def timed() -> Rows:
        if stream.settings.from_label:
            raise InputError("a proposer needs timed features, and its stream is `from_label`. Set proposers.stream")
        rows = stream.rows(video)
        assert rows, "videos without features are skipped before this"
        return replace(rows, times=row_times(rows, video, stream.settings))

    if video.duration:
        return Timeline(video.id, video.duration, timed)
    times = timed().times
    assert times is not None
    gap = (times[-1] - times[0]) / max(1, len(times) - 1)
    return Timeline(video.id, float(times[-1] + gap) or 1.0, timed)


class ProposerStage(TrainedStage):
    """`events` are those that captioners train on, and `stream` is the one that the proposer is shown."""

    name = "proposer"

    def __init__(
        self,
        part: PartName,
        options: Mapping[str, Any],
        events: EventStage,
        stream: str,
        annotated: AnnotatedStage,
        seed: int,
    ) -> None:
        self.part = part
        self.options = options
        self.proposer = named_proposer(part, options)
        self.events = events
        self.stream = stream
        self.annotated = annotated
        self.seed = seed
        self.label = f"({short_name(part)}, seed {seed})" if self.proposer.seeded else f"({short_name(part)})"
        seed_in_key = seed if self.proposer.seeded else None
        settings = {"proposer": part, "options": options, "stream": stream, "seed": seed_in_key}
        super().__init__(events.cache, settings, [events, annotated.streams[stream].stage])

    def _true_spans(self, split: str) -> list[Annotated]:
        found: list[Annotated] = []
        for video in self.events.videos[self.events.text_count :]:
            if video.split == split and self.proposer.learns:
                shown = timeline(video, self.annotated.streams[self.stream])
                if spans := within(shown, (event.span(shown.duration) for event in video.events)):
                    found.append((shown, spans))
        if self.proposer.learns and not found:
            raise InputError(f"the proposer {self.part} learns from true spans, and the split '{split}' has none")
        return found

    def make(self, builder: "Builder") -> None:
        history: History = []

        def train(network: nn.Module, task: Task, settings: TrainingSettings) -> None:
            history.extend(self.training_loop(builder, self.name)(network, task, settings))

        scale = self.annotated.features[self.stream].scale
        data = ProposerData(self._true_spans("train"), self._true_spans("val"), scale, self.seed, train)
        self.save(self.proposer.learn(data), history)


def _require_file(file: Path) -> None:
    if file.suffix == ".py":
        raise InputError(f"{file}: name the function that proposes, as in {file.name}:propose")
    if not file.is_file():
        raise InputError(f"{file}: no such file of proposals")


def listed_proposals(file: Path, sources: Sources) -> dict[str, list[Span]]:
    """By the ids of the study's videos."""
    _require_file(file)
    listed = read_events(file, sources.settings.encoding)
    dataset = sources.dataset
    matches = matching_ids(listed, dict.fromkeys(video.id for video in dataset.videos))
    found = {matches[name]: spans for name, spans in listed.items() if name in matches and spans}
    for split in sources.settings.held_out:
        if not any(video.id in found for video in dataset.split(split)):
            raise InputError(
                f"{file}: proposes nothing for the split '{split}', whose videos are "
                f"{some((video.id for video in dataset.split(split)), 2)}. It names {some(listed, 2) or 'no video'}"
            )
    if untimed := [name for name, spans in found.items() if not all(math.isfinite(end) for _, end in spans)]:
        raise InputError(f"{file}: gives no start and end for the events of {some(untimed, 3)}")
    return found


class ProposalStage(EventStage):
    """The held-out videos, with the events of a proposer or of a file in place of the true ones, without sentences."""

    name = "proposals"

    def __init__(self, source: ProposerStage | Path, annotated: AnnotatedStage, stream: str, from_text: bool) -> None:
        self.sources = annotated.sources
        self.stream_names = annotated.stream_names
        self.source = source
        self.annotated = annotated
        self.stream = stream
        self.from_text = from_text
        self.proposer = source if isinstance(source, ProposerStage) else None
        self.label = source.label if isinstance(source, ProposerStage) else f"({source.name})"
        file = self.sources.content(str(source)) if isinstance(source, Path) else None
        settings = {"file": file, "stream": stream, "from_text": from_text}
        super().__init__(annotated.cache, settings, [annotated, *annotated.extractions, self.proposer])
        self.reads = [annotated]

    def validate(self) -> None:
        for name, stream in self.annotated.streams.items():
            if stream.settings.rows == "events" or (stream.stage and stream.settings.pooling == "start-middle-end"):
                raise InputError(f"the stream '{name}' has features of the true events only, so none can be proposed")
        if isinstance(self.source, Path):
            _require_file(self.source)
        if self.sources.demo:  # it is timed, and may not be rendered yet
            return
        if not any(math.isfinite(event.end) for video in self.sources.dataset.videos for event in video.events):
            raise InputError("a proposer needs videos with timed events, and this study's captions are of whole clips")
        if isinstance(self.source, Path):
            listed_proposals(self.source, self.sources)

    def coverage(self) -> list[str]:
        """Of a file of proposals."""
        if not isinstance(self.source, Path):
            return []
        listed = listed_proposals(self.source, self.sources)
        return [f"{self}: events of {self.sources.dataset.coverage(listed)}"]

    def _propose(self) -> Propose:
        if isinstance(self.source, ProposerStage):
            return self.source.proposer.load(self.source.weights())
        listed = listed_proposals(self.source, self.sources)
        return lambda video: listed.get(video.video, [])

    def make(self, builder: "Builder") -> None:
        propose = self._propose()
        remarks = Remarks()
        spans: dict[str, list[Span]] = {}
        for split in self.sources.settings.held_out:
            videos = [video for video in self.annotated.videos if video.split == split]
            for video in progress(videos, "proposing events"):
                shown = timeline(video, self.annotated.streams[self.stream])
                proposed = list(propose(shown))
                spans[video.id] = within(shown, proposed)
                for _ in range(len(proposed) - len(spans[video.id])):
                    remarks.add("proposals that are empty, repeated or outside their video, dropped", video.id)
            if not any(spans[video.id] for video in videos):
                raise InputError(f"{self} hold no span inside any video of the split '{split}'")
        remarks.add("videos without a proposal, scored as empty", *(name for name in spans if not spans[name]))

        videos = self._with(spans)
        for number, (name, stream) in enumerate(self.annotated.streams.items()):
            true = self.annotated.features[name]
            file = self.folder / f"stream-{number}.h5"
            write_event_features(
                file, videos, stream.rows, stream.settings, self.annotated.steps, (true.mean, true.scale)
            )
        for line in remarks.lines():
            say(f"  {line}")
        write_json(self.folder / "proposals.json", {"format": 1, "spans": spans, "remarks": remarks.names})

    def _with(self, spans: Mapping[str, Sequence[Span]]) -> list[Video]:
        return [
            replace(video, events=tuple(Event((), *span) for span in spans[video.id]), other_annotations=())
            for video in self.annotated.videos
            if video.split != "train" and spans[video.id]
        ]

    @cached_property
    def videos(self) -> list[Video]:
        return self._with(read_json(self.folder / "proposals.json")["spans"])

    @cached_property
    def features(self) -> dict[str, EventFeatures]:
        pooled = super().features
        if self.from_text:
            return {name: EventFeatures.of_directions(each.directions()) for name, each in pooled.items()}
        return pooled

    def remarks(self) -> Remarks:
        return Remarks(read_json(self.folder / "proposals.json")["remarks"])
