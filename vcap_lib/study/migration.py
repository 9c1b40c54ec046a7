"""The one migration of caches: finding what releases with keys of 16 digits have stored, for `--keep-results`.

Those keys covered no code, and left out the settings that were at their default. So a default that changes has to keep
its old value in `_settings`, and a kept stage has none fitted to the data. Scores are not carried over,
as those releases' SODA_c was wrong.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic import BaseModel
from safetensors import safe_open

from vcap_lib.base.arrays import open_hdf5
from vcap_lib.base.code import ast_hash, checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, replacing, write_json
from vcap_lib.base.plugins import FilePart
from vcap_lib.base.weights import save_weights
from vcap_lib.cache.earlier import EarlierResult, earlier_results, link_files
from vcap_lib.cache.keys import digest, file_hash
from vcap_lib.cache.stage import Stage
from vcap_lib.cache.store import Entry
from vcap_lib.captioners.base import NETWORKS
from vcap_lib.features.frames import UNREAD
from vcap_lib.features.streams import Rows
from vcap_lib.study.stages.banks import EventBankStage, FileBankStage
from vcap_lib.study.stages.captioner import CaptionerStage, OutputStage
from vcap_lib.study.stages.demo import DemoStage
from vcap_lib.study.stages.discriminators import DiscriminatorStage, SampleStage
from vcap_lib.study.stages.events import AnnotatedStage, EventStages
from vcap_lib.study.stages.features import FeatureStage, write_rows
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.study.stages.predictions import PredictionStage
from vcap_lib.study.stages.proposals import ProposalStage, ProposerStage
from vcap_lib.study.stages.retrieval import NeighbourStage, OrderStage, PhraseStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.stages.supervision import SupervisionStage
from vcap_lib.study.stages.text import ClusterStage, FrequencyStage, VocabularyStage


class EarlierResults:
    """Call it with a stage for what other code has stored of it, earlier releases last."""

    def __init__(self, root: Path, word_vectors: str | None) -> None:
        self._root = root
        self._word_vectors = word_vectors
        self._known: dict[Any, Any] = {}

    def __call__(self, stage: Stage) -> list[EarlierResult]:
        found = earlier_results(stage)
        if stage.name != "scores" and any(self._root.glob(f"{stage.name}/{'[0-9a-f]' * 16}")):
            with suppress(InputError):  # the data is not there yet
                found += self._of_a_release(stage)
        return found

    def _of_a_release(self, stage: Stage) -> list[EarlierResult]:
        key = self._key(stage)
        entry = Entry(self._root / stage.name / key)
        if not key or not entry.folder.is_dir():
            return []
        record: dict[str, Any] = {"inputs": {}}
        if manifest := entry.manifest():
            inputs = [Entry(self._root / name) for name in manifest["inputs"]]
            inputs += [
                Entry(self._root / name) for each in inputs for name in (each.manifest() or {}).get("inputs", ())
            ]
            record = manifest | {"content": _content(entry), "inputs": {each.name: _content(each) for each in inputs}}
        return [EarlierResult(entry, record, ["vcap"], partial(_transfer, stage))]

    # Keys

    def _key(self, stage: Stage | None) -> str:
        if stage is None:
            return ""
        if stage.key not in self._known:
            self._known[stage.key] = self._stage_key(stage)
        return self._known[stage.key]

    def _hashed(self, name: str, settings: Any, *inputs: Stage | str | None) -> str:
        keys = [each if isinstance(each, str) else self._key(each) for each in inputs if each]
        return digest([name, 1, self._settings(settings), keys])

    def _settings(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return self._settings(_without_defaults(value))
        if isinstance(value, dict):
            return {self._settings(key): self._settings(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._settings, value))
        if isinstance(value, FilePart):
            sources = [source for path, source in value.sources.items() if (value.folder / path).exists()]
            name = self._note(f"code-{digest([ast_hash(each, with_docstrings=False) for each in sources])}")
            return f"{name or checksum(b''.join(sources))}:{value.member}"
        return value if isinstance(value, str | int | float | None) else str(value)

    def _stage_key(self, stage: Stage) -> str:
        hashed = partial(self._hashed, stage.name)
        settings: list[Any]
        match stage:
            case DemoStage():
                return hashed(stage.demo)
            case FeatureStage():
                stream = _without_defaults(stage.stream, "file", "seconds_per_row")
                spans = self._annotations(stage.sources) if stage.stream.pooling == "start-middle-end" else None
                settings = [stream, self._media(stage.sources), spans]
                attempt = (self._note(f"unread-{digest(settings)}") or {}).get("attempt")
                return hashed([*settings, attempt] if attempt else settings, stage.sources.demo)
            case AnnotatedStage():
                streams = [
                    [name, each.settings, self._file(stage.sources, each.imported)]
                    for name, each in stage.streams.items()
                ]
                settings = [self._annotations(stage.sources), streams, stage.steps, stage.usable.missing]
                return hashed(settings, stage.sources.demo, *stage.extractions)
            case SupervisionStage():
                return hashed([stage.labelled, stage.seed if stage.labelled else None], *stage.inputs)
            case EventBankStage():
                return hashed([stage.stream, stage.query, *(["videos"] if stage.only_videos else [])], stage.events)
            case FileBankStage():
                files = [stage.bank.captions, stage.bank.shards, stage.imported, stage.bank.images]
                contents = [self._file(stage.sources, name, sampled=True) for name in files]
                encoding = filter(None, [stage.sources.settings.encoding])
                return hashed([files, contents, stage.backbone, stage.size, *encoding], stage.sources.demo)
            case NeighbourStage():
                search = stage.retrieval
                settings = [search.stream, search.query, search.pool, stage.is_random, stage.seed, search.centre]
                if search.captions == "one" and self._has_several_captions(stage):
                    settings.append("one")  # which no release has stored
                return hashed(settings, *stage.inputs)
            case OrderStage():
                return hashed(
                    [stage.order, self._file(stage.search.events.sources, stage.search.vectors)], stage.search
                )
            case PhraseStage():
                return hashed(None, *stage.inputs)
            case FrequencyStage():
                return hashed(None, stage.events.pooled)
            case VocabularyStage():
                return hashed([self._annotations(stage.sources), stage.text.min_count], *stage.inputs)
            case ClusterStage():
                return hashed([self._file(stage.sources, stage.vectors), stage.count, stage.seed], stage.vocabulary)
            case ProposerStage():
                options = stage.options if isinstance(stage.part, FilePart) else _without_defaults(stage.proposer)
                return hashed(
                    [stage.part, options, stage.stream, stage.seed if stage.proposer.seeded else None], stage.events
                )
            case ProposalStage():
                file = None if stage.proposer else self._file(stage.sources, str(stage.source))
                return hashed([file, stage.from_text], stage.annotated, stage.proposer)
            case OutputStage():
                vlm = stage.captioner.settings
                model = self._file(stage.sources, vlm.model) if Path(vlm.model).is_dir() else vlm.model
                return hashed([model, vlm.pinned, vlm.precision])
            case CaptionerStage():
                is_tuned = stage.outputs and "training" in stage.captioner.needs
                return self._vlm_key(stage, tuning=True) if is_tuned else self._writer_key(stage, stage.events)
            case SampleStage():
                return hashed(stage.rounds, self._writer_key(stage.captioner, stage.captioner.events))
            case DiscriminatorStage():
                used = _without_defaults(stage.training, *(["head"] if stage.kind in ("visual", "language") else []))
                return hashed(
                    [stage.kind, used],
                    stage.samples,
                    stage.events.pooled,
                    stage.events.vocabulary,
                    stage.events.phrases,
                )
            case PredictionStage():
                return self._prediction_key(stage)
        return ""

    def _has_several_captions(self, stage: NeighbourStage) -> bool:
        """Whether an entry of its banks has. Releases ordered all of an entry's captions."""
        parts = (part for bank in stage.banks for part in (self._root / "bank" / self._key(bank)).glob("*.parquet"))
        return any(len(each) > 1 for part in parts for each in pq.read_table(part)["captions"].to_pylist())

    def _writer_key(self, stage: CaptionerStage, events: EventStages) -> str:
        """Of the stage that samples and predictions followed from."""
        captioner = stage.captioner
        if stage.losses:
            return self._network_key(stage)
        if stage.outputs:
            return self._vlm_key(stage, tuning=False)
        search = None
        with suppress(InputError):
            search = events.neighbours()
        settings = [captioner.name, captioner.options(), self._files_read(events), stage.seed]
        return self._hashed("captioner", settings, events.listing.sources.demo, events.pooled, search)

    def _network_key(self, stage: CaptionerStage) -> str:
        losses = stage.losses
        assert losses
        network = stage.captioner.settings
        name: Any = stage.captioner.name
        if name in NETWORKS:
            name = {"generator": getattr(network, "fusion", None), "s2vt": None}.get(str(name), name)
        events = stage.events
        read = [list(events.streams), network.max_words, events.k_aux, events.noise]
        loss = losses.loss if losses.clusters else losses.loss.name
        settings = [read, name, network, loss, losses.protocol, stage.seed]
        if losses.start or losses.objective.name != "teacher-forcing":
            settings.append(losses.objective)
        return self._hashed("captioner", settings, *events.stages, *losses.stages)

    def _vlm_key(self, stage: CaptionerStage, tuning: bool) -> str:
        vlm = stage.captioner.settings
        left_out = ["model", "revision", *(["one_sentence", "brevity", "max_tokens"] if tuning else [])]
        settings = [_without_defaults(vlm, *left_out), self._files_read(stage.events), stage.seed]
        lora = self._vlm_key(stage, tuning=True) if vlm.lora and not tuning else None
        events = stage.events
        search = events.neighbours() if vlm.retrieved != "none" else None
        return self._hashed(
            "captioner", settings, stage.outputs, lora, events.listing.sources.demo, search, events.pooled
        )

    def _prediction_key(self, stage: PredictionStage) -> str:
        selector, decoding, events = stage.selector, stage.decoding, stage.events
        beam = [decoding.beam, "normalised"] if decoding.normalise else decoding.beam
        search = {"greedy": None, "beam": beam, "sample": [decoding.samples, decoding.temperature]}[selector.search]
        settings: list[Any] = [selector.search, search, selector.weights, selector.borrow, stage.split]
        if selector.interpolate:
            settings.append(selector.interpolate)  # which no release has stored
        pooled = events.pooled if stage.captioner.losses or isinstance(events.pooled, ProposalStage) else None
        scorers = [*stage.discriminators.values(), stage.frequencies, stage.neighbours]
        return self._hashed(
            stage.name,
            settings,
            self._writer_key(stage.captioner, events),
            pooled,
            events.vocabulary,
            events.phrases,
            *scorers,
        )

    # Inputs. A large one was named after the sizes and times with which the cache first met its content.

    def _note(self, name: str) -> Any:
        with suppress(InputError):
            return read_json(self._root / "inputs" / f"{name}.json")

    def _annotations(self, sources: Sources) -> str:
        files = [self._file(sources, name) for name in sources.settings.text_files()]
        return digest([self._settings(sources.settings), files])

    def _files_read(self, events: EventStages) -> list[str | None]:
        sources = events.listing.sources
        return [self._media(sources), self._file(sources, self._word_vectors)]

    def _file(self, sources: Sources, name: str | None, sampled: bool = False) -> str | None:
        content = sources.content(name)
        if content is None or isinstance(content, str):
            return content
        path = content.path
        if path.is_file() and path.stat().st_size <= 64 * 2**20:
            return content.hash
        if (path, sampled) not in self._known:
            files = _files(path)
            sizes = [[file.partition("/")[2], size] for file, size, _ in _stamps(path)]
            hashed = files[:: math.ceil(len(files) / 10_000) or 1] if sampled else files
            first_name = self._note(f"name-{digest([sizes, list(map(file_hash, hashed))])}")
            self._known[path, sampled] = first_name or digest(_stamps(path))
        return self._known[path, sampled]

    def _media(self, sources: Sources) -> str:
        if not isinstance(sources.media, str):
            return digest(self._settings(sources.settings))
        if sources.media not in self._known:
            videos = sources.dataset.media
            name = digest({video: _stamps(path) for video, path in videos.items()})
            first_name = self._note(f"videos-{name}")
            if not first_name and (self._root / "inputs").exists():
                contents = {video: digest(list(map(file_hash, _files(path)))) for video, path in videos.items()}
                first_name = self._note(f"name-{digest(contents)}")
            self._known[sources.media] = first_name or name
        return self._known[sources.media]


def _without_defaults(settings: BaseModel, *left_out: str) -> dict[str, Any]:
    fields = type(settings).model_fields
    return {name: value for name, value in settings if name not in left_out and value != fields[name].default}


def _files(path: Path) -> list[Path]:
    files = [parent / name for parent, _, names in path.walk(follow_symlinks=True) for name in names] or [path]
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    files = _files(path)
    return [(file.relative_to(path.parent).as_posix(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _content(entry: Entry) -> str:
    """As a manifest of today would give it."""
    manifest = entry.manifest()
    names = manifest["files"] if manifest and entry.stage != "features" else ()
    return entry.content_hash(name for name in names if (entry.folder / name).exists())


# Files


def _transfer(stage: Stage, entry: Entry, folder: Path) -> None:
    if isinstance(stage, FeatureStage):
        for video, rows in _extracted(entry):
            if video in stage.clips:
                write_rows(stage.file_of(video), rows)
        return

    link_files(entry, folder)
    if isinstance(stage, FittedStage):
        stage.store_chosen(stage.given)
    if (folder / "checkpoint.safetensors").exists():
        with safe_open(folder / "checkpoint.safetensors", "pt") as file:
            epochs = _renamed(json.loads(file.metadata()["history"]))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
        with replacing(folder / "checkpoint.safetensors") as scratch:
            save_weights(tensors, scratch, history=json.dumps(epochs))
    if entry.manifest() and isinstance(stage, CaptionerStage | DiscriminatorStage | ProposerStage):
        if not (folder / "weights.safetensors").exists():
            stage.save({}, [])
        history = read_json(folder / "history.json")
        history["epochs"] = _renamed(history["epochs"])
        write_json(folder / "history.json", history)


def _renamed(epochs: list[dict[str, float]]) -> list[dict[str, float]]:
    return [{"selection_score" if name == "merit" else name: value for name, value in row.items()} for row in epochs]


def _extracted(entry: Entry) -> Iterator[tuple[str, Rows | str]]:
    """Each video of the files `part-N.h5`, with its rows or its fault."""
    damaged = entry.damaged_files()
    for path in sorted(set(entry.folder.glob("part-*.h5")).difference(damaged)):
        with open_hdf5(path) as file:
            for number, video in enumerate(file["ids"].asstr()[:]):
                group = file[str(number)]
                yield video, Rows(group["vectors"][:], group["times"][:], int(group.attrs.get("lost", 0)))
            if "faulty" in file:
                faults = zip(file["faulty"].asstr()[:], file["faults"].asstr()[:], strict=True)
                yield from ((video, fault) for video, fault in faults if UNREAD not in fault)
