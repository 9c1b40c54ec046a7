"""`vcap fetch`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from vcap_lib.base.errors import InputError, some
from vcap_lib.cli.scoring import Encoding
from vcap_lib.cli.studies import Assignments, check


def fetch(
    study: Annotated[str, typer.Argument(help="A built-in study, a YAML file, or a data set such as coco.")],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the files go. [default: $VCAP_DATA, or here]")
    ] = None,
    assignments: Assignments = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept the size and the terms without a question.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the addresses, and download nothing.")] = False,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Download from URL/DATA_SET/FILE instead.")] = None,
    encoding: Encoding = None,
) -> None:
    """Download and unpack what a study's variants lack, then check the study."""
    from vcap_lib.data.fetching.catalogue import TERMS
    from vcap_lib.data.fetching.plan import Plan
    from vcap_lib.study import Study
    from vcap_lib.study.check import needed_paths
    from vcap_lib.study.loading import packaged

    is_study = study not in TERMS or (packaged("studies") / f"{study}.yaml").exists()
    missing = []
    if is_study:
        opened = Study(study, data, settings=assignments or [], encoding=encoding)
        plan = Plan(opened.data, needed_paths(opened, [*opened.settings.run, *opened.variants]), mirror)
        missing = plan.unobtainable(needed_paths(opened, opened.settings.run))
    elif assignments:
        raise InputError(f"{study} is a data set and no study, so it has no settings for --set")
    else:
        plan = Plan.of_data_set(study, Path(data or os.environ.get("VCAP_DATA") or ".").expanduser().resolve(), mirror)
    lines = [*plan.lines(), *(f"No address is known for {paths}" for paths in missing)]
    print("\n".join(lines) or "Nothing to download.", flush=True)
    if not dry_run:
        if plan.sources and not yes and not _agrees():
            raise InputError("nothing was downloaded. Answer y, or give --yes")
        plan.carry_out()
        if is_study:
            check(study, plan.data, assignments, encoding)
    if missing:
        raise InputError(f"`vcap fetch` cannot complete {study}, which lacks {some(missing)}")


def _agrees() -> bool:
    try:
        return typer.confirm("Accept the terms and download?", err=True)
    except typer.Abort:  # nobody is there to answer
        typer.echo(err=True)
        return False
