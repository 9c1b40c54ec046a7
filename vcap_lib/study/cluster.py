"""`vcap run --slurm`: a run's stages are gathered into jobs, which wait for each other in Slurm's queue."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil

from vcap_lib.base.device import describe_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say
from vcap_lib.base.slurm import SlurmJob, SlurmOptions, SlurmQueue
from vcap_lib.cache.keys import digest
from vcap_lib.cache.plan import Step, plan
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.study.results import listings
from vcap_lib.study.run import Run
from vcap_lib.study.stages.banks import FileBankStage
from vcap_lib.study.stages.captioner import CaptionerStage
from vcap_lib.study.stages.discriminators import SampleStage
from vcap_lib.study.stages.features import FeatureStage
from vcap_lib.study.stages.predictions import PredictionStage
from vcap_lib.study.stages.scores import MetricStage, ScoreStage
from vcap_lib.study.stages.speech import TranscriptionStage

_VIDEOS_A_TASK = 256  # fewer are not worth a task's imports


@dataclass(eq=False)
class Group:
    """The stages that one job makes in turn. The tasks of an array share out each stage's chunks."""

    uses_gpu: bool
    tasks: int
    after: set["Group | str"]  # all that it waits for: other groups, and the ids of jobs that are queued already
    stages: list[Stage] = field(default_factory=list)


def uses_gpu(stage: Stage) -> bool:
    if isinstance(stage, PredictionStage | SampleStage):
        captioner = stage.captioner.captioner
        is_light = captioner.name in ("constant", "retrieval") or getattr(captioner.settings, "endpoint", None)
        return not is_light or any(each.name == "discriminator" for each in stage.inputs)
    if isinstance(stage, CaptionerStage):
        return "training" in stage.needs
    if isinstance(stage, FileBankStage):
        return not stage.imported
    if isinstance(stage, MetricStage):
        return stage.frames is not None
    return stage.name in ("features", "transcription", "proposer", "discriminator")


def tasks_for(stage: Stage) -> int:
    """How many could share the stage. Its chunks are not known before its inputs are made, so this goes by the data."""
    if isinstance(stage, FileBankStage) and not stage.sources.demo:
        return len(stage.shards) or 1
    videos = 0
    if isinstance(stage, PredictionStage) and (sources := stage.events.listing.sources).can_be_read:
        videos = len(sources.dataset.split(stage.split))
    elif isinstance(stage, FeatureStage) and stage.sources.can_be_read:
        videos = len(stage.missing())
    elif isinstance(stage, TranscriptionStage) and stage.sources.can_be_read:
        videos = len(stage.sources.video_contents)
    return ceil(videos / _VIDEOS_A_TASK) or 1


def _is_quick_score(stage: Stage) -> bool:
    return isinstance(stage, ScoreStage | MetricStage) and tasks_for(stage.inputs[0]) == 1


def grouped(steps: Sequence[Step], most_tasks: int, queued: Mapping[str, str]) -> list[Group]:
    """The jobs for these steps, each after those that it waits for. `queued` gives stages' keys their jobs' ids.

    A stage joins a job of its kind that waits for just what it waits for, but a captioner's training starts a job.
    """
    groups: list[Group] = []
    maker: dict[str, Group | str] = dict(queued)
    for step in steps:
        stage = step.stage
        if stage.key in maker:
            continue
        after = {maker[key] for key in step.after}
        after = after.union(*(each.after for each in after if isinstance(each, Group)))
        on_gpu = uses_gpu(stage)
        tasks = min(most_tasks, tasks_for(stage)) if on_gpu else 1
        alike = (each for each in groups if each.uses_gpu == on_gpu and (each.tasks > 1) == (tasks > 1))
        fitting = [each for each in alike if each.after == after - {each}]
        if on_gpu and tasks == 1:  # such stages run side by side, unless one needs the other
            fitting = [each for each in fitting if each in after]
        elif not on_gpu and not fitting:  # the vocabulary, say, loses nothing by waiting as long as the events do
            fitting = [each for each in groups if each.stages[0].name == "events" and after - {each} <= each.after]
        is_long = stage.collective or (isinstance(stage, PredictionStage | SampleStage) and not on_gpu)
        if fitting and not is_long:
            group = fitting[0]
        else:
            group = Group(on_gpu, tasks, after)
            groups.append(group)
        group.tasks = max(group.tasks, tasks)
        group.stages.append(stage)
        maker[stage.key] = group
    return groups


def submit(run: Run, options: SlurmOptions, force: Sequence[str] = (), keep_results: bool = False) -> Iterator[str]:
    """Queue what is neither made nor queued. Yields a line for each new job, and one to end with."""
    study = run.study
    queue = SlurmQueue(study.out)
    with queue.submitting():
        queued = queue.queued()
        if force and queued:
            raise InputError("--force would delete the work of this study's jobs. Wait for them, or cancel them first")
        run.prepare(force, keep_results)
        run.name_stages()
        study._cache.checksums.save()  # with the commits of hub names, which a node without a network goes by

        steps = [step for step in plan(run.pending(with_simple_baselines=False)) if not step.is_finished]
        shared_out = [step for step in steps if run.stop_before or not _is_quick_score(step.stage)]
        before = len(queue.jobs)
        jobs: dict[Group | str, SlurmJob] = {job.id: job for job in queue.jobs}
        for group in grouped(shared_out, options.array, {key: job.id for key, job in queued.items()}):
            keys = [stage.key for stage in group.stages]
            names = "+".join(dict.fromkeys(stage.name for stage in group.stages))
            jobs[group] = queue.submit(
                f"{study.name}:{run.builder.title(group.stages[0])}:{names}",
                [partial(_make, run.reopener(), keys)] * group.tasks,
                options.gpu if group.uses_gpu else options.cpu,
                keys,
                [jobs[each] for each in group.after],
            )
            yield f"{jobs[group].id} {jobs[group].name}"

        keys = [stage.key for stage in run.targets()]
        report = digest([keys, list(run.notebooks), study.assignments])
        is_written = not steps and (study.out / "index.html").exists()
        if is_written and any(report in job.keys for job in queue.in_state("done")):
            yield f"Every stage is made. Report: {study.out / 'index.html'}"
            return
        if not run.stop_before and report not in queued:
            makers = queue.queued()
            after = [makers[step.stage.key] for step in steps if step.stage.key in makers]
            # Only this job knows which combination of a sweep has won, and so it captions that one's test videos.
            last = options.gpu if run.sweeps else options.cpu
            job = queue.submit(f"{study.name}:report", [partial(_report, run.reopener(), keys)], last, [report], after)
            yield f"{job.id} {job.name}"
        yield f"Jobs: {len(queue.jobs) - before} submitted, {len({job.id for job in queued.values()})} queued before"


def _stages_with(keys: Sequence[str], run: Run) -> list[Stage]:
    stages = {stage.key: stage for stage in upstream(run.possible_targets())}
    if not stages.keys() >= set(keys):
        raise InputError("the study, its data or the code has changed since this job was submitted. Submit it again")
    return [stages[key] for key in keys]


def _make(open_run: Callable[[], Run], keys: Sequence[str]) -> None:
    say(f"running on {describe_device()}")
    run = open_run()
    run.name_stages()
    with shared_meteor():
        run.builder.build(_stages_with(keys, run))


def _report(open_run: Callable[[], Run], keys: Sequence[str]) -> None:
    run = open_run()
    _stages_with(keys, run)  # or it would train everything anew, by itself
    for listing in listings(run.study, run.execute() or []):
        print(listing)
