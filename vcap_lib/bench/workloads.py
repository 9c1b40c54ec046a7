"""Real sentences at the two documents' sizes on generated features, and networks that write like trained ones."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.weights import save_weights
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.stage import Stage
from vcap_lib.cache.store import Cache, default_root
from vcap_lib.data.annotations import read_labels, read_videos
from vcap_lib.data.model import Video
from vcap_lib.event_set import EventSet
from vcap_lib.features.events import EventFeatures
from vcap_lib.models.layers import StreamProjection
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.models.transformer import Block
from vcap_lib.retrieval.auxiliary import AuxiliaryText, Orders
from vcap_lib.text.phrases import Phrase
from vcap_lib.text.vocabulary import UNKNOWN, Vocabulary, split_words
from vcap_lib.training.captioning import captioning_task
from vcap_lib.training.loop import fit
from vcap_lib.training.losses import cross_entropy

WIDTH = 512
THESIS_STREAMS = {"motion": 2048, "appearance": 2048, "objects": 1600}
_HELD_OUT = 300
_NARROW_WIDTH = 64
_NARROW = {"dropout": 0.0, "epochs": 20, "batch_size": 10, "learning_rate": 0.01, "decay": 1.0, "validate_every": 20}
_VIDEOS, _COMMON_WORDS, _RARE_LOGIT = 200, 1000, -10.0


class _GeneratedSteps:
    """Each label has its own random steps. They are looked up batch by batch, as a file's would be."""

    def __init__(self, videos: Sequence[Video], steps: int, width: int, seed: int) -> None:
        _, self._label_of = np.unique(
            [video.label or "" for video in videos for _ in video.events], return_inverse=True
        )
        self._table = np.random.default_rng(seed).standard_normal((self._label_of.max() + 1, steps, width), np.float32)
        self.shape = len(self._label_of), steps, width

    def __getitem__(self, events: np.ndarray) -> np.ndarray:
        return self._table[self._label_of[events]]


def _generated_stream(videos: Sequence[Video], steps: int, width: int, seed: int) -> EventFeatures:
    table: Any = _GeneratedSteps(videos, steps, width, seed)
    return EventFeatures(table, np.full(table.shape[0], steps), np.empty((0, width)), np.zeros(width), 1.0)


def first_file(data: Path, *names: str) -> Path:
    for name in names:
        if (data / name).exists():
            return data / name
    raise InputError(
        f"this benchmark reads {data / names[0]}. Give its folder with --data or VCAP_DATA; see docs/data.md"
    )


def _vocabulary(videos: Sequence[Video], min_count: int) -> Vocabulary:
    texts = (text for video in videos if video.split == "train" for event in video.events for text in event.sentences)
    return Vocabulary.from_sentences(texts, min_count)


@cache
def activitynet(data: Path) -> list[Video]:
    """The training file, of which the last videos are held out."""
    videos = read_videos(first_file(data, "activitynet/train.json"))
    labels = read_labels(first_file(data, "activitynet/class_scores.json"))
    first_held_out = len(videos) - min(_HELD_OUT, len(videos) // 2)
    return [
        replace(video, label=labels.get(video.id), split="train" if at < first_held_out else "val")
        for at, video in enumerate(videos)
    ]


@cache
def thesis_examples(data: Path) -> EventSet:
    """An event's retrieved caption is one of five training sentences of its activity.

    Its long words stand in for phrases, as a GPU node may lack the tagger.
    """
    videos = activitynet(data)
    chance = random.Random(0)
    offered: dict[str | None, list[str]] = defaultdict(list)
    for video in videos:
        if len(offered[video.label]) < 5:
            offered[video.label].append(video.events[0].sentences[0])
    owners = [video for video in videos for _ in video.events]
    orders: Orders = {(event, None): [chance.choice(offered[video.label])] for event, video in enumerate(owners)}
    captions = [caption for each in offered.values() for caption in each]
    phrases = {each: [Phrase(word, "noun") for word in split_words(each) if len(word) > 4] for each in captions}
    auxiliary = AuxiliaryText(orders, phrases, {})
    streams = {
        name: _generated_stream(videos, 10, width, seed) for seed, (name, width) in enumerate(THESIS_STREAMS.items())
    }
    return EventSet(videos, streams, _vocabulary(videos, 1), 30, auxiliary, device=best_device())


def paper_examples(data: Path, steps: int = 40, width: int = 2048) -> EventSet:
    clips = read_videos(first_file(data, "msrvtt/train_val_videodatainfo.json", "msrvtt-text/train_captions.tsv"))
    videos = [replace(clip, split="train", label=str(at % 200)) for at, clip in enumerate(clips)]
    streams = {"appearance": _generated_stream(videos, steps, width, 0)}
    return EventSet(videos, streams, _vocabulary(videos, 2), 28, device=best_device())


def stand_in[N: Network](kind: type[N], settings: NetworkSettings, examples: EventSet) -> N:
    """A network of full size that writes like a trained one, after a short wait.

    An untrained one neither stops nor repeats itself, so its timings would say nothing. Here a narrow network learns
    a few videos' sentences, and each of its units is then repeated. The wide one writes the same, with all its work.
    """
    stage = Builder().built(_NarrowStage(kind, settings, examples))
    narrow = stage.network()
    wide = kind(settings, examples.stream_widths, len(examples.vocabulary))
    narrow.load_state_dict(load_file(stage.folder / "weights.safetensors"))
    _add_rare_words(narrow, len(examples.vocabulary))
    widen(narrow, wide)
    return wide.to(examples.device).eval()


def _add_rare_words(model: Network, size: int) -> None:
    """They come last in a vocabulary. Each is read as the unknown token, and is less likely than any common word."""
    rare = size - len(model.output.weight)
    output = model.output
    model.embedding.weight.data = torch.cat([model.embedding.weight, model.embedding.weight[UNKNOWN].expand(rare, -1)])
    output.weight.data = nn.functional.pad(output.weight, (0, 0, 0, rare))
    output.bias.data = nn.functional.pad(output.bias, (0, rare), value=_RARE_LOGIT)


@torch.no_grad()
def widen(narrow: nn.Module, wide: nn.Module) -> None:
    """Give `wide` the function of `narrow`. Each of its sizes is a multiple of the other's."""
    for name, target in wide.named_parameters():
        source = values = narrow.get_parameter(name).to(target.device)
        for dimension, (size, wanted) in enumerate(zip(source.shape, target.shape, strict=True)):
            values = values.repeat_interleave(wanted // size, dimension)
        target.copy_(values)
    for small, large in zip(narrow.modules(), wide.modules(), strict=True):
        if isinstance(large, nn.Linear) and isinstance(small, nn.Linear):  # it now adds up every copy
            large.weight *= small.in_features / large.in_features
        if isinstance(large, Block) and isinstance(small, Block):  # so does a score, which is divided by only the root
            width = large.projection.in_features
            for of_queries in (large.query_key_value.weight[:width], large.query_key_value.bias[:width]):
                of_queries *= (small.projection.in_features / width) ** 0.5


class _NarrowStage(Stage):
    name = "bench"
    label = "(a narrow network, trained briefly on ActivityNet's sentences)"

    def __init__(self, kind: type[Network], settings: NetworkSettings, examples: EventSet) -> None:
        self.kind = kind
        common = Vocabulary(examples.vocabulary.words[:_COMMON_WORDS])
        self.examples = EventSet(
            examples.videos[:_VIDEOS],
            examples.features,
            common,
            examples.max_words,
            examples.auxiliary,
            device=examples.device,
        )
        self.narrow = settings.model_copy(update=_NARROW | {"width": min(settings.width, _NARROW_WIDTH)})
        key = {"network": kind.__name__, "words": common.words, "settings": self.narrow}
        super().__init__(Cache(default_root(Path("runs"))), key, modules=[kind.__module__])

    def network(self) -> Network:
        torch.manual_seed(0)
        model = self.kind(self.narrow, self.examples.stream_widths, len(self.examples.vocabulary))
        return model.to(self.examples.device)

    def make(self, builder: Builder) -> None:
        model = self.network()
        for projection in (each for each in model.modules() if isinstance(each, StreamProjection)):
            projection.requires_grad_(False)  # at this learning rate, their outputs would soon drown the words
        task = captioning_task(model, self.examples, cross_entropy, self.narrow, lambda: {"selection_score": 0})
        fit(model, task, self.narrow, 0, self.folder)
        save_weights(model.state_dict(), self.folder / "weights.safetensors")
