"""What a study needs before any work starts. `vcap check` describes it, and a run refuses the same things."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from vcap_lib.base.device import describe_device
from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.data.model import Remarks, Video
from vcap_lib.data.speech import WHISPER
from vcap_lib.evaluation.java import java_command
from vcap_lib.study.pipeline import Pipeline
from vcap_lib.study.stages.banks import FileBankStage
from vcap_lib.study.stages.captioner import CaptionerStage, caption_lengths
from vcap_lib.study.stages.discriminators import DiscriminatorStage
from vcap_lib.study.stages.events import VideoStage
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.study.unit import Unit
from vcap_lib.study.variants import VARIANTS

if TYPE_CHECKING:
    from vcap_lib.study.run import Run
    from vcap_lib.study.study import Study

_FEW_UPDATES = 100


def check(run: "Run") -> Iterator[str]:
    """Lines for people to read. An InputError follows them if the study cannot run. Nothing is extracted or trained."""
    study = run.study
    units = run.variants()
    yield f"{study.name}: " + ". ".join(filter(None, [study.settings.notice, study.settings.description]))
    yield f"device: {describe_device()}"
    require_sound_variants(study)
    missing = missing_inputs(study, units)
    yield from (f"missing: {line}" for line in missing)

    alike: dict[str, list[Unit]] = {}  # the variants that read the same videos
    for unit in units:
        alike.setdefault(repr([unit.settings.data, unit.settings.streams, unit.settings.missing]), []).append(unit)
    videos: dict[Unit, Sequence[Video]] = {}
    for group in alike.values():
        usable = group[0]._pipeline.usable
        if not all(map(usable.sources.has, usable.sources.settings.text_files())):
            continue
        if len(alike) > 1:
            yield f"for {some(unit.variant for unit in group)}:"
        group[0]._dataset()
        remarks = Remarks()
        absent = usable.survey(remarks)
        yield from _describe_videos(usable, remarks)
        if not missing:
            videos |= dict.fromkeys(group, usable.without(absent))
    yield from dict.fromkeys(line for unit in units if unit._pipeline.uses_bank for line in _describe_banks(unit))

    if missing:
        raise InputError(f"the study {study.name} lacks {some(line.partition(': ')[0] for line in missing)}")
    speech = {unit._pipeline.speech.key: unit._pipeline.speech for unit in units if unit.settings.data.speech}
    yield from (f"speech: {stage.coverage()}" for stage in speech.values())
    yield from _review_stages(run, run.pending(with_simple_baselines=False))
    yield from _review_videos(run, videos)
    java_command()
    yield "ready to run"


def _describe_videos(usable: VideoStage, remarks: Remarks) -> Iterator[str]:
    dataset = usable.sources.dataset
    for split in usable.sources.settings.splits:
        events = [event for video in dataset.split(split) for event in video.events]
        sentences = sum(len(event.sentences) for event in events)
        yield f"{split}: {len(dataset.split(split)):,} videos, {len(events):,} events, {sentences:,} sentences"
    yield from dataset.remarks.lines()
    for stream in usable.streams:
        if stream.is_extracted:
            files = f"{len(dataset.media):,} video files"
            yield f"stream {stream.name}: extracted by {stream.settings.backbone} from {files}"
        elif stream.settings.from_label or usable.sources.has(stream.imported):
            found = len(dataset.videos) - len(remarks.names.get(stream.rule_for_absent, ()))
            yield f"stream {stream.name}: features of {found:,} videos, from {stream.imported or 'their labels'}"
    yield from remarks.lines()


def _describe_banks(unit: Unit) -> Iterator[str]:
    sources = unit._pipeline.sources
    for stage in unit._pipeline.banks:
        if not isinstance(stage, FileBankStage):
            yield "bank: the training events"
            continue
        remarks = Remarks(dict(stage.doubts.names))
        if sources.has(stage.bank.shards):
            yield f"bank {stage.bank.shards}: {len(stage.shards):,} shards"
        elif sources.has(stage.bank.captions) and (
            stage.imported or not stage.bank.images or sources.has(stage.bank.images)
        ):
            entries = stage.read_entries(remarks)
            captions = sum(len(entry.captions) for entry in entries)
            yield f"bank {stage.bank.captions}: {len(entries):,} entries, {captions:,} captions"
            if stage.bank.images and not stage.imported:
                remarks.add("bank captions without an image, left out", *(each.id for each in entries if not each.file))
        yield from remarks.lines()


def _training_notes(unit: Unit, videos: Sequence[Video]) -> Iterator[str]:
    """What training on these videos will be like: how long its captions may be, and whether it gets too few updates."""
    pipeline = unit._pipeline
    count = sum(video.split == "train" for video in videos)
    if pipeline.supervision:
        pipeline.supervision.require_enough(count)
        if pipeline.supervision.is_finished():
            videos = pipeline.supervision.videos
    if "loss" not in pipeline.model.needs:
        return

    if not unit.settings.streams and not pipeline.needs & {"speech", "phrases"}:
        yield f"warning: {unit.variant} reads no speech and there are no `streams`, so it knows nothing of an event"

    settings = pipeline.captioner.chosen(videos)
    max_words = settings.max_words
    lengths = list(caption_lengths(videos))
    if cut := sum(length > max_words for length in lengths):
        yield (
            f"warning: {unit.variant} learns only the first {max_words:,} words (max_words) of {cut:,} of the "
            f"{len(lengths):,} training captions; the longest has {max(lengths):,}"
        )
    elif max_words != pipeline.model.event_settings.max_words:
        yield f"{unit.variant}: max_words is {max_words:,}, to fit the longest training caption"

    if unit.settings.defaults == "fitted":
        if pipeline.supervision and not pipeline.supervision.is_finished():
            yield f"{unit.variant}: its defaults will be fitted to the videos and captions that `supervision` gives"
            return
        yield from _fitted_defaults(unit, videos)

    count = unit.settings.supervision.videos or count
    updates = settings.epochs * ceil(count / settings.batch_size)
    if not unit.settings.supervision.captions and (updates < _FEW_UPDATES or count <= settings.batch_size // 2):
        yield (
            f"warning: {unit.variant} gets only {updates:,} updates, from {settings.epochs:,} epochs "
            f"of {count:,} videos in batches of {settings.batch_size:,}. Lower its batch_size, or raise its epochs"
        )


def _fitted_defaults(unit: Unit, videos: Sequence[Video]) -> Iterator[str]:
    pipeline = unit._pipeline
    sections: dict[str, FittedStage] = {"text": pipeline.vocabulary, str(unit.settings.captioner): pipeline.captioner}
    for stage in upstream(pipeline.targets()):
        if isinstance(stage, DiscriminatorStage):
            sections["discriminators"] = stage
    for section, stage in sections.items():
        counted = videos
        if stage is pipeline.vocabulary and not pipeline.supervision:  # it has the words of skipped videos too
            counted = pipeline.sources.dataset.videos
        chosen = stage.chosen(counted)
        if values := [f"{name}: {getattr(chosen, name)}" for name in stage.fitted if name != "max_words"]:
            yield f"{unit.variant}: fitted to the data, {section}: {{{', '.join(values)}}}"


def require_ready(run: "Run", pending: Sequence[Stage]) -> None:
    """Refuse before a run what `check` refuses, as far as it bears on the `pending` stages."""
    study = run.study
    require_sound_variants(study)
    if (pending or not run.units) and (missing := missing_inputs(study, run.variants())):
        listed = "".join(f"\n  {line}" for line in missing)
        raise InputError(f"the study {study.name} lacks these inputs. Is --data or VCAP_DATA right?{listed}")
    _review_stages(run, pending)

    keys = {stage.key for stage in pending if stage.name != "demo"}
    videos = {}
    for unit in run.variants() if run.units else ():
        if any(stage.key in keys for stage in upstream(unit._pipeline.targets())):
            videos[unit] = run.builder.built(unit._pipeline.usable).videos
    run.builder.say_once(_review_videos(run, videos))
    for stage in pending:
        if isinstance(stage, FileBankStage) and stage.bank.captions and not stage.sources.demo:
            stage.read_entries(Remarks())


def _review_stages(run: "Run", pending: Sequence[Stage]) -> list[str]:
    """Refuse what can be seen without opening a video. Returns lines on the files of proposals and of `systems`."""
    for stage in pending:
        stage.validate()
    proposals = filter(None, (unit._pipeline.proposals for unit in run.variants()))
    lines = [line for stage in proposals for line in stage.coverage()]
    beside = run.study._beside_systems([*run.units, *run.compared_units])
    return lines + [system.coverage() for system in run.study.systems(beside)]


def _review_videos(run: "Run", videos: Mapping[Unit, Sequence[Video]]) -> list[str]:
    """The same, given the videos that each unit can use. Returns lines on what training will be like."""
    scored_on = {
        unit.variant: (unit.settings.protocol, [video for video in own if video.split == "val"])
        for unit, own in videos.items()
    }
    for sweep in run.sweeps:
        sweep.require_comparable(scored_on)
    return [line for unit, own in videos.items() if run.units for line in _training_notes(unit, own)]


def require_java(pending: Sequence[Stage], whole_run: bool) -> None:
    """Refuse now, and say how a machine that only trains can do without."""
    try:
        java_command()
    except InputError as error:
        if whole_run or any(stage.name == "scores" for stage in pending):
            raise InputError(f"{error}. Or add `--stop-before scores`, and score on another machine") from None
        for stage in pending:
            if isinstance(stage, CaptionerStage) and stage.losses:
                metric = stage.captioner.event_settings.choose_by
                allowed = ["cross-entropy"]
                if stage.losses.protocol == "paragraph":  # it has no PTB tokens
                    allowed.append("CIDEr-D")
                if metric not in allowed:
                    raise InputError(
                        f"{stage} chooses its epoch by {metric}, and {error}. "
                        f"Or set its `choose_by` to {' or '.join(allowed)}"
                    ) from None


def require_sound_variants(study: "Study") -> None:
    """Also those that are not run: the tables look for all of them once training is over."""
    known = [*study.variants, *study.settings.systems, None]
    for name in study.variants:
        pipeline = study.unit(name)._pipeline
        is_own = study.settings.variants[name] != VARIANTS.get(name)
        if name in study.settings.run or (is_own and (pipeline.settings.banks or not pipeline.uses_bank)):
            pipeline.targets()  # finds misspelt names, and backbones that do not match
        if pipeline.settings.baseline not in known:
            raise unknown("baseline", str(pipeline.settings.baseline), filter(None, known))


def _needed(pipeline: Pipeline) -> list[list[str]]:
    """Each input, as the files or folders of which any one will do."""
    settings = pipeline.settings
    choices: list[list[str | None]] = [[name] for name in settings.data.text_files()]
    choices += [[each.file, each.backbone and settings.data.videos] for each in settings.streams.values()]
    if not settings.streams and "features" not in pipeline.model.needs:
        choices.append([settings.data.videos])
    for bank in settings.banks if pipeline.uses_bank else []:
        choices += [[bank.captions], [bank.shards], [bank.vectors, bank.images]]
    choices.append([settings.data.videos if settings.data.speech == WHISPER else settings.data.speech])
    choices += [[settings.text.vectors], [settings.supervision.captions]]
    return [list(filter(None, names)) for names in choices if any(names)]


def needed_paths(study: "Study", variants: Sequence[str]) -> list[list[Path]]:
    """The files of the study's `systems` and the variants' inputs, each as the paths of which any one will do."""
    needs = [[system._file] for system in study.systems()]
    for name in variants or [""]:
        pipeline = study.unit(name)._pipeline
        if not pipeline.sources.demo:
            needs += [list(map(pipeline.sources.path, names)) for names in _needed(pipeline)]
    return needs


def missing_inputs(study: "Study", units: Sequence[Unit]) -> list[str]:
    """A line for each, which says where to get it if the study does."""
    lines = []
    for unit in units:
        sources = unit._pipeline.sources
        for names in _needed(unit._pipeline):
            if not any(map(sources.has, names)):
                paths = " or ".join(str(sources.path(name)) for name in names)
                origins = [text for start, text in study.settings.sources.items() if names[-1].startswith(start)]
                lines.append(f"{paths}: {origins[0]}" if origins else paths)
    return list(dict.fromkeys(lines))
