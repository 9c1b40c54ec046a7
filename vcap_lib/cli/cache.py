"""`vcap cache`."""

from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from vcap_lib.base.progress import say


def cache(
    names: Annotated[list[str] | None, typer.Argument(help="Stages, STAGE/KEY, `stale` or `unfinished`.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the named entries.")] = False,
    root: Annotated[
        Path | None, typer.Option("--cache", metavar="DIR", help="[default: $VCAP_CACHE or runs/vcap-cache]")
    ] = None,
) -> None:
    """Show what takes the cache's space, by stage or for the named entries, and remove those."""
    from vcap_lib.base.errors import InputError
    from vcap_lib.study import housekeeping
    from vcap_lib.study.cache import default_root

    if remove and not names:
        raise InputError("name what to remove, as in `vcap cache samples --remove`")
    found = housekeeping.entries(root := root or default_root(Path("runs")))
    if names:
        found = housekeeping.chosen(found, names)
        for entry in list(found):
            if remove and not housekeeping.remove(entry):
                say(f"{entry.name} stays, as a run is making it")
                found.remove(entry)
            else:
                print(f"{entry.name:<32}{_size(entry.size)}  {entry.made}  {entry.state:<11}{entry.label}".rstrip())
    else:
        stages = {entry.stage: [each for each in found if each.stage == entry.stage] for entry in found}
        print(f"{'stage':<15}{'size':>9}{'entries':>9}" + "".join(f"{state:>12}" for state in housekeeping.STATES))
        for stage, own in sorted(stages.items(), key=lambda pair: -sum(each.size for each in pair[1])):
            states = "".join(f"{sum(each.state == state for each in own):>12,}" for state in housekeeping.STATES)
            print(f"{stage:<15}{_size(sum(each.size for each in own))}{len(own):>9,}{states}")
    total = _size(sum(entry.size for entry in found)).strip()
    print(f"{'Removed ' * remove}{len(found):,} entries, {total}, {'from' if remove else 'in'} {root}")


def _size(size: int) -> str:
    return f"{tqdm.format_sizeof(size, 'B'):>9}"
