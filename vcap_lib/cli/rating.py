"""`vcap rate`."""

from pathlib import Path
from typing import Annotated

import typer

from vcap_lib.base.errors import InputError


def rate(
    files: Annotated[list[Path], typer.Argument(help="Two files of captions, A and B. With --tally, raters' answers.")],
    videos: Annotated[Path | None, typer.Option(metavar="DIR", help="Video files, or folders of frames.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder, to send to the raters.")] = None,
    count: Annotated[int, typer.Option(min=1, help="How many videos to ask about.")] = 50,
    seed: Annotated[int, typer.Option(min=0, help="Decides the sample, and the order of the captions.")] = 0,
    tally: Annotated[bool, typer.Option("--tally", help="Give the raters' preference and agreement.")] = False,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="For --tally. [default: looked for]")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of captions that are not Unicode, such as cp1252.")
    ] = None,
) -> None:
    """Write a page on which people compare two systems blind, or tally their answers."""
    if tally:
        if videos or out:
            raise InputError("--videos and --out are for making the page. To tally: vcap rate --tally ANSWERS...")
        from vcap_lib.report import tally as tallying

        print(tallying.tally(files, key))
        return
    if len(files) != 2 or not videos or not out or key:
        raise InputError("use vcap rate A B --videos DIR --out DIR, or vcap rate --tally ANSWERS... [--key FILE]")
    from vcap_lib.report.rating import write_rating_page

    page, key = write_rating_page(files[0], files[1], videos, out, count, seed, encoding)
    print(f"Page: {page} (send raters its whole folder)\nKey: {key} (keep it from them; --tally needs it)")
