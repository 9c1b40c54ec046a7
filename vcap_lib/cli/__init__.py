"""The `vcap` command. Each command imports its own work, so that scoring does not wait for torch."""

import gc
import sys

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.cli import bench, cache, captioning, fetching, rating, scoring, studies

__all__ = ["main"]

app = typer.Typer(
    help="Video captioning research: run studies, score captions, and describe your own video.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    studies.run,
    studies.status,
    studies.check,
    fetching.fetch,
    captioning.caption,
    scoring.score,
    scoring.compare,
    cache.cache,
    rating.rate,
    bench.bench,
):
    app.command()(command)


def main() -> None:
    """Run the command that `sys.argv` names, and exit. Bad input gives one message and the status 2."""
    # Imports make a million objects that last, and Python would search them for cycles again and again.
    gc.set_threshold(20_000)
    try:
        app(prog_name="vcap")
    except (InputError, OSError) as error:
        print(f"vcap: {error}", file=sys.stderr)
        sys.exit(2)
