"""`vcap check`: what a study reads, repairs, skips and lacks. Nothing is extracted or trained."""

from collections.abc import Iterator, Sequence

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.progress import progress
from vcap_lib.data.banks import list_shards, read_captioned_images
from vcap_lib.data.dataset import SPLITS
from vcap_lib.data.media import IMAGE_SUFFIXES, FileFinder, files_under
from vcap_lib.data.model import Remarks
from vcap_lib.evaluation.java import java_command
from vcap_lib.features.frames import timed_frames
from vcap_lib.study.cache import Stage
from vcap_lib.study.pipeline import Pipeline
from vcap_lib.study.study import Study
from vcap_lib.study.unit import Unit
from vcap_lib.text.vectors import require_spacy_model


def _needed(pipeline: Pipeline) -> Iterator[list[str]]:
    """Each input, as the files or folders of which any one will do."""
    settings = pipeline.settings
    choices: list[list[str | None]] = [[name] for name in settings.data.text_files()]
    choices += [[each.file, each.backbone and settings.data.videos] for each in settings.streams.values()]
    for bank in settings.banks if pipeline.uses_bank else []:
        choices += [[bank.captions], [bank.shards], [bank.vectors, bank.images]]
    choices += [[settings.text.vectors], [settings.supervision.captions]]
    return filter(None, (list(filter(None, names)) for names in choices))


def missing_inputs(study: Study, units: Sequence[Unit]) -> list[str]:
    lines = []
    for unit in units:
        sources = unit._pipeline.sources
        for names in _needed(unit._pipeline):
            if not any(map(sources.has, names)):
                origins = [text for start, text in study.settings.sources.items() if names[-1].startswith(start)]
                lines.append(
                    " or ".join(str(sources.path(name)) for name in names) + (f": {origins[0]}" if origins else "")
                )
    return list(dict.fromkeys(lines))


def require_inputs(study: Study, units: Sequence[Unit], pending: Sequence[Stage]) -> None:
    if pending and (missing := missing_inputs(study, units)):
        listed = "".join(f"\n  {line}" for line in missing)
        raise InputError(f"the study {study.name} lacks these inputs. Is --data or VCAP_DATA right?{listed}")
    for stage in pending:
        stage.foresee()
    for system in study.systems():
        system.coverage()  # refuses a file that is missing, or of other videos
    names = {stage.name for stage in pending}
    if "phrases" in names or ("clusters" in names and not study.settings.text.vectors):
        require_spacy_model()


def check(study: Study) -> Iterator[str]:
    """Lines for people to read. An InputError follows them if the study cannot run."""
    units = [study.unit(name) for name in study.settings.run]
    yield f"{study.name}: " + ". ".join(filter(None, [study.settings.notice, study.settings.description]))
    missing = missing_inputs(study, units)
    yield from (f"missing: {line}" for line in missing)
    pipeline = next((unit for unit in units if unit._pipeline.uses_bank), units[0])._pipeline
    remarks = Remarks()
    if all(map(pipeline.sources.has, pipeline.settings.data.text_files())):
        dataset = pipeline.sources.dataset
        for split in SPLITS:
            videos = dataset.split(split)
            events = [event for video in videos for event in video.events]
            sentences = sum(len(event.sentences) for event in events)
            yield f"{split}: {len(videos):,} videos, {len(events):,} events, {sentences:,} sentences"
        yield from dataset.remarks.lines()
        yield from (system.coverage() for system in study.systems())
        yield from _streams(pipeline, remarks)
    yield from _banks(pipeline, remarks) if pipeline.uses_bank else ()
    yield from remarks.lines()
    if missing:
        raise InputError(f"the study {study.name} lacks {some(line.partition(': ')[0] for line in missing)}")
    for unit in units:
        unit._pipeline.targets()  # finds misspelt names, and backbones that do not match
    java_command()
    require_spacy_model()
    yield "ready to run"


def _streams(pipeline: Pipeline, remarks: Remarks) -> Iterator[str]:
    dataset = pipeline.sources.dataset
    for name, stream in pipeline.annotated.streams.items():
        if stream.stage:
            yield f"stream {name}: extracted by {stream.settings.backbone} from {len(dataset.media):,} video files"
        elif stream.settings.from_label or pipeline.sources.has(stream.imported):
            absent = [video.id for video in progress(dataset.videos, name) if stream.rows(video) is None]
            found = len(dataset.videos) - len(absent)
            yield f"stream {name}: features of {found:,} videos, from {stream.imported or 'their labels'}"
            remarks.add(f"videos without features in the stream '{name}', skipped", *absent)
            if not found:
                raise InputError(f"the stream '{name}' has no features for any video, such as {some(absent, 3)}")
    if any(stream.stage for stream in pipeline.annotated.streams.values()):
        if not dataset.media and pipeline.sources.has(pipeline.settings.data.videos):
            raise InputError(f"{pipeline.sources.path(str(pipeline.settings.data.videos))} holds no captioned video")
        for path in progress(dataset.media.values(), "opening videos"):
            try:
                next(timed_frames(path))
            except InputError as error:
                remarks.add("unreadable videos, skipped", str(error))


def _banks(pipeline: Pipeline, remarks: Remarks) -> Iterator[str]:
    sources = pipeline.sources
    for bank in pipeline.settings.banks:
        if bank.training_events:
            yield "bank: the training events"
        elif sources.has(bank.shards):
            yield f"bank {bank.shards}: {len(list_shards(sources.path(str(bank.shards)))):,} shards"
        elif sources.has(bank.captions):
            entries = read_captioned_images(sources.path(str(bank.captions)))
            captions = sum(len(entry.captions) for entry in entries)
            yield f"bank {bank.captions}: {len(entries):,} entries, {captions:,} captions"
            if sources.has(bank.images) and not sources.has(bank.vectors):
                folder = sources.path(str(bank.images))
                finder = FileFinder(folder, files_under(folder, IMAGE_SUFFIXES))
                absent = [entry.id for entry in entries if not finder.find(entry.id)]
                remarks.add("bank captions without an image, left out", *absent)
