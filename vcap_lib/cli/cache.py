"""`vcap cache`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from tqdm import tqdm

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say

if TYPE_CHECKING:
    from vcap_lib.cache.store import Entry


def cache(
    names: Annotated[list[str] | None, typer.Argument(help="Stages, STAGE/KEY, or `unfinished`.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the named entries.")] = False,
    root: Annotated[
        Path | None, typer.Option("--cache", metavar="DIR", help="[default: $VCAP_CACHE or runs/vcap-cache]")
    ] = None,
) -> None:
    """Show what takes the cache's space, by stage or for the named entries, and remove those."""
    from vcap_lib.cache.store import choose, default_root, open_cache

    if remove and not names:
        raise InputError("name what to remove, as in `vcap cache samples --remove`")
    root = root or default_root(Path("runs"))
    entries = choose(open_cache(root), names) if names else open_cache(root)
    sizes = {entry: entry.size() for entry in entries}
    sizes = dict(sorted(sizes.items(), key=lambda pair: -pair[1]))

    if not names:
        _print_stages(sizes)
    for entry in list(sizes) if names else ():
        line = _describe(entry, sizes[entry])
        if remove and not entry.remove(wait=False):
            say(f"{entry.name} stays, as a run is making it")
            del sizes[entry]
        else:
            print(line)
    total = f"{len(sizes):,} entries, {_size(sum(sizes.values())).strip()}"
    print(f"Removed {total}, from {root}" if remove else f"{total}, in {root}")


def _print_stages(sizes: "dict[Entry, int]") -> None:
    stages: dict[str, list[Entry]] = {}
    for entry in sizes:
        stages.setdefault(entry.stage, []).append(entry)
    totals = {stage: sum(sizes[entry] for entry in entries) for stage, entries in stages.items()}
    print(f"{'stage':<15}{'size':>9}{'entries':>9}{'unfinished':>12}")
    for stage in sorted(stages, key=lambda stage: -totals[stage]):
        unfinished = sum(not entry.manifest() for entry in stages[stage])
        print(f"{stage:<15}{_size(totals[stage])}{len(stages[stage]):>9,}{unfinished:>12,}")


def _describe(entry: "Entry", size: int) -> str:
    made = date.fromtimestamp(entry.folder.stat().st_mtime)
    state = "" if entry.manifest() else "unfinished"
    return f"{entry.name:<45}{_size(size)}  {made}  {state:<11}{(entry.record() or {}).get('label', '')}".rstrip()


def _size(size: int) -> str:
    return f"{tqdm.format_sizeof(size, 'B'):>9}"
