"""`vcap run`, `vcap status` and `vcap check`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say
from vcap_lib.cli.scoring import Encoding, HeadlineName

StudyName = Annotated[str, typer.Argument(help="A built-in study, or a YAML file.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the study's files lie. [default: $VCAP_DATA]")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go. [default: runs/STUDY]")]
Variants = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run this variant.")]
Slurm = Annotated[
    str | None, typer.Option(metavar="KEY=VALUE,...", help="Submit to Slurm, as with partition=gpu,gpus=1,time=240.")
]


def run(
    study: StudyName = "demo",
    data: Data = None,
    out: Out = None,
    assignments: Assignments = None,
    only: Annotated[list[str] | None, typer.Option(metavar="NOTEBOOK", help="Execute only this notebook.")] = None,
    variant: Variants = None,
    force: Annotated[list[str] | None, typer.Option(metavar="STAGE", help="Make this and what follows again.")] = None,
    no_notebooks: Annotated[
        bool, typer.Option("--no-notebooks", help="Make only scores, figures, tables and the report.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the stages that would run, and their cost.")] = False,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=256, help="Make N stages at a time, on cores or GPUs.")
    ] = 1,
    slurm: Slurm = None,
    stop_before: Annotated[
        str | None, typer.Option(metavar="STAGE", help="Stop before this stage and all that need it.")
    ] = None,
    no_trial: Annotated[bool, typer.Option("--no-trial", help="With --dry-run, only list the stages.")] = False,
    keep_results: Annotated[
        bool,
        typer.Option("--keep-results", help="Accept the stored results for the present code, as after an upgrade."),
    ] = False,
    headline: HeadlineName = None,
    encoding: Encoding = None,
) -> None:
    """Train and score a study's variants, execute its notebooks, and write a report."""
    from vcap_lib.base.slurm import SlurmOptions

    cluster = None if slurm is None else SlurmOptions.parse(slurm)
    if cluster and (only or jobs > 1):
        raise InputError("--slurm shares out a whole run, so it cannot go with --only or --jobs")
    if only and no_notebooks:
        raise InputError("--only names a notebook, so it cannot go with --no-notebooks")
    if keep_results and dry_run:
        raise InputError("--keep-results changes the cache, so it cannot go with --dry-run")
    from vcap_lib.chapters.running import RunWithChapters
    from vcap_lib.study import Study
    from vcap_lib.study.cluster import submit
    from vcap_lib.study.estimate import describe_estimate
    from vcap_lib.study.results import listings
    from vcap_lib.study.run import Run

    if headline:
        assignments = [*(assignments or []), f"headline={headline}"]
    opened = Study(study, data, out, assignments or [], encoding)
    if no_notebooks:
        work = Run(opened, variant or [], stop_before)
    else:
        work = RunWithChapters(opened, variant or [], stop_before, only or [])
    if dry_run:
        stages = work.pending(force or [])
        print(
            "\n".join([*map(str, stages), *(f"notebook {name}" for name in work.notebooks if not stop_before)]),
            flush=True,
        )
        say(
            f"{len(stages)} stages would be made" + (", or fewer: --only makes what its notebooks read" if only else "")
        )
        for line in work.redone(stages):
            say(line)
        for line in describe_estimate(work, stages) if stages and not no_trial else ():
            say(line)
    elif cluster:
        for line in submit(work, cluster, force or [], keep_results):
            print(line, flush=True)
        say(f"To follow them: vcap status {shlex.quote(str(opened.out))}")
    elif (rows := work.execute(force or [], jobs, keep_results)) is not None:
        for listing in listings(opened, rows):
            print(listing)
        if opened.settings.notice:
            print(f"{opened.settings.notice}.")
        print(f"Report: {opened.out / 'index.html'}")


def status(
    study: Annotated[str, typer.Argument(help="A study, or the folder that --out named.")] = "demo",
    data: Data = None,
    out: Out = None,
    assignments: Assignments = None,
    variant: Variants = None,
    encoding: Encoding = None,
) -> None:
    """Show which Slurm jobs are done, running, waiting and failed; or, without any, which stages are made."""
    from vcap_lib.base.slurm import FOLDER, SlurmQueue

    folder = Path(study).expanduser()
    if not (folder / FOLDER).is_dir():
        folder = out.expanduser() if out else Path("runs", folder.stem)
    queue = SlurmQueue(folder)
    queue.refresh()
    if queue.jobs:
        print("\n".join(queue.describe()))
        return
    from vcap_lib.cache.stage import upstream
    from vcap_lib.study import Study
    from vcap_lib.study.run import Run

    work = Run(Study(study, data, out, assignments or [], encoding), variant or [])
    work.name_stages()
    left = {stage.key for stage in work.pending()}
    for stage in upstream(work.targets()):
        state = "begun" if stage.entry.record() else "waiting"
        print(f"{state if stage.key in left else 'done':<9} {work.builder.title(stage)}: {stage}")
    say(f"no job has been submitted to Slurm for {work.study.out}")


def check(study: StudyName, data: Data = None, assignments: Assignments = None, encoding: Encoding = None) -> None:
    """Say what a study reads, repairs, skips and lacks. Nothing is trained."""
    from vcap_lib.study import Study
    from vcap_lib.study.check import check as findings
    from vcap_lib.study.run import Run

    for line in findings(Run(Study(study, data, settings=assignments or [], encoding=encoding))):
        print(line, flush=True)
