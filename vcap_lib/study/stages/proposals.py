"""Finding the events of the validation and test videos, and pooling features over what was found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import REFERENCE, short_name
from vcap_lib.base.progress import progress, say
from vcap_lib.base.weights import save_weights
from vcap_lib.captioning.events import read_events
from vcap_lib.captioning.proposers import Course, Propose, State, named_proposer, within
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import Event, Remarks, Video
from vcap_lib.features.events import EventFeatures, Span, Timeline, write_event_features
from vcap_lib.features.streams import Rows, row_times
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.features import Events, EventStage, StreamSource
from vcap_lib.study.stages.sources import Sources
from vcap_lib.training.loop import History, Task, fit
from vcap_lib.training.proposing import Annotated

_HELD_OUT = ("val", "test")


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
    return Timeline(video.id, float(times[-1] + (times[-1] - times[0]) / max(1, len(times) - 1)) or 1.0, timed)


class ProposerStage(Stage):
    """`events` are those that captioners train on, and `stream` is the one that the proposer is shown."""

    name = "proposer"

    def __init__(
        self, part: str, options: Mapping[str, Any], events: Events, stream: str, annotated: EventStage, seed: int
    ) -> None:
        self.part, self.options, self.proposer = part, options, named_proposer(part, options)
        self.events, self.stream, self.annotated, self.seed = events, stream, annotated, seed
        self.label = f"({short_name(part)}{f', seed {seed}' * self.proposer.seeded})"
        super().__init__(events.cache, [part, options, stream, seed if self.proposer.seeded else None], events)

    def _annotated(self, split: str) -> list[Annotated]:
        videos = [video for video in self.events.videos[self.events.text_count :] if video.split == split]
        timelines = [timeline(video, self.annotated.streams[self.stream]) for video in videos]
        found: list[Annotated] = [
            (each, spans)
            for each, video in zip(timelines, videos, strict=True)
            if (spans := within(each, (event.span(each.duration) for event in video.events)))
        ]
        if not found:
            raise InputError(f"the proposer {self.part} learns from true spans, and the split '{split}' has none")
        return found

    def make(self, folder: Path) -> None:
        history: History = []

        def train(network: nn.Module, task: Task, settings: TrainingSettings) -> None:
            curves = self.cache.curves and self.cache.curves / self.cache.titles.get(self.key, self.key[:8]) / self.name
            history.extend(fit(network, task, settings, self.seed, folder, curves=curves))

        learnt_from, chosen_on = (self._annotated(split) if self.proposer.learns else [] for split in ("train", "val"))
        scale = self.annotated.features[self.stream].scale
        state = self.proposer.learn(Course(learnt_from, chosen_on, scale, self.seed, train))
        save_weights(state, folder / "weights.safetensors")
        write_json(folder / "history.json", {"format": 1, "epochs": history})

    def state(self) -> State:
        return load_file(self.folder / "weights.safetensors")

    def history(self) -> History:
        return read_json(self.folder / "history.json")["epochs"]


def is_a_file(proposer: str) -> bool:
    """Of proposals, and not a built-in name or `file.py:Name`."""
    return bool(Path(proposer).suffix) and not REFERENCE.fullmatch(proposer)


def _require_file(file: Path) -> None:
    if file.suffix == ".py":
        raise InputError(f"{file}: name the function that proposes, as in {file.name}:propose")
    if not file.is_file():
        raise InputError(f"{file}: no such file of proposals")


def listed_proposals(file: Path, sources: Sources) -> dict[str, list[Span]]:
    """By the ids of the study's videos."""
    _require_file(file)
    listed, dataset = read_events(file, sources.settings.encoding), sources.dataset
    matches = matching_ids(listed, dict.fromkeys(video.id for video in dataset.videos))
    found = {matches[name]: spans for name, spans in listed.items() if name in matches and spans}
    for split in _HELD_OUT:
        if not any(video.id in found for video in dataset.split(split)):
            raise InputError(
                f"{file}: proposes nothing for the split '{split}', whose videos are "
                f"{some((video.id for video in dataset.split(split)), 2)}. It names {some(listed, 2) or 'no video'}"
            )
    if untimed := [name for name, spans in found.items() if not all(math.isfinite(end) for _, end in spans)]:
        raise InputError(f"{file}: gives no start and end for the events of {some(untimed, 3)}")
    return found


class ProposalStage(Events):
    """The held-out videos, with proposed events in place of the true ones. They have no sentences."""

    name = "proposals"

    def __init__(self, source: ProposerStage | Path, annotated: EventStage, stream: str, from_text: bool) -> None:
        self.source, self.annotated, self.stream, self.from_text = source, annotated, stream, from_text
        if isinstance(source, Path):
            self.label = f"({source.name})"
            super().__init__(annotated.cache, [annotated.sources.fingerprint(str(source)), from_text], annotated)
        else:
            self.label = source.label
            super().__init__(annotated.cache, [None, from_text], annotated, source)

    def foresee(self) -> None:
        for name, stream in self.annotated.streams.items():
            if stream.settings.rows == "events" or (stream.stage and stream.settings.pooling == "start-middle-end"):
                raise InputError(f"the stream '{name}' has features of the true events only, so none can be proposed")
        if isinstance(self.source, Path):
            _require_file(self.source)
        if (sources := self.annotated.sources).demo:  # it is timed, and reading it would render it
            return
        events = (event for video in sources.dataset.videos for event in video.events)
        if not any(math.isfinite(event.end) for event in events):
            raise InputError("a proposer needs videos with timed events, and this study's captions are of whole clips")
        if isinstance(self.source, Path):
            listed_proposals(self.source, sources)

    def coverage(self) -> list[str]:
        """Of a file of proposals."""
        if not isinstance(self.source, Path):
            return []
        listed, dataset = listed_proposals(self.source, self.annotated.sources), self.annotated.sources.dataset
        known = {split: [video.id in listed for video in dataset.split(split)] for split in _HELD_OUT}
        counts = (f"{sum(each):,} of {len(each):,} {split} videos" for split, each in known.items())
        return [f"{self}: events of {' and '.join(counts)}"]

    def _proposer(self) -> Propose:
        if isinstance(self.source, ProposerStage):
            return self.source.proposer.load(self.source.state())
        listed = listed_proposals(self.source, self.annotated.sources)
        return lambda video: listed.get(video.video, [])

    def _timelines(self, split: str) -> list[Timeline]:
        stream = self.annotated.streams[self.stream]
        return [timeline(video, stream) for video in self.annotated.videos if video.split == split]

    def make(self, folder: Path) -> None:
        propose, remarks = self._proposer(), Remarks()
        spans: dict[str, list[Span]] = {}
        for split in _HELD_OUT:
            timelines = self._timelines(split)
            for video in progress(timelines, "proposing events"):
                proposed = list(propose(video))
                spans[video.video] = within(video, proposed)
                dropped = len(proposed) - len(spans[video.video])
                remarks.add(
                    "proposals that are empty, repeated or outside their video, dropped", *[video.video] * dropped
                )
            if not any(spans[video.video] for video in timelines):
                raise InputError(f"{self} hold no span inside any video of the split '{split}'")
        remarks.add("videos without a proposal, scored as empty", *(name for name in spans if not spans[name]))
        videos = self._with(spans)
        for number, (name, stream) in enumerate(self.annotated.streams.items()):
            true = self.annotated.features[name]
            pooling = stream.settings, self.annotated.steps
            write_event_features(folder / f"stream-{number}.h5", videos, stream.rows, *pooling, (true.mean, true.scale))
        for line in remarks.lines():
            say(f"  {line}")
        write_json(folder / "proposals.json", {"format": 1, "spans": spans, "remarks": remarks.names})

    def _with(self, spans: Mapping[str, Sequence[Span]]) -> list[Video]:
        return [
            replace(video, events=tuple(Event((), *span) for span in spans[video.id]), other_annotations=())
            for video in self.annotated.videos
            if video.split in _HELD_OUT and spans[video.id]
        ]

    @cached_property
    def videos(self) -> list[Video]:
        return self._with(read_json(self.folder / "proposals.json")["spans"])

    @cached_property
    def features(self) -> dict[str, EventFeatures]:
        streams = enumerate(self.annotated.streams)
        read = {name: EventFeatures.read(self.folder / f"stream-{number}.h5") for number, name in streams}
        return (
            {name: EventFeatures.of_directions(each.directions()) for name, each in read.items()}
            if self.from_text
            else read
        )

    def remarks(self) -> Remarks:
        return Remarks(read_json(self.folder / "proposals.json")["remarks"])
