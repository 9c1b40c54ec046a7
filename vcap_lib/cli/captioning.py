"""`vcap caption`."""

import os
import zlib
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import write_text
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import say

_MODEL = "A hub name, a model's folder, or the quick packaged model. [default: SmolVLM2-500M]"


def caption(
    videos: Annotated[list[Path], typer.Argument(help="Video files, or folders of frames.")],
    model: Annotated[str | None, typer.Option(metavar="NAME|DIR|small", help=_MODEL)] = None,
    events: Annotated[str, typer.Option(metavar="FILE|auto|whole", help="Where the events come from.")] = "auto",
    format: Annotated[Literal["text", "json", "vtt", "srt", "html"], typer.Option(help="What to write.")] = "text",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a file for each video here.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="What to ask a pretrained model.")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a file of events that is not Unicode, such as cp1252.")
    ] = None,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the code that a saved model carries.")] = False,
) -> None:
    """Describe videos, with a timed sentence for each event."""
    folder = OutputFolder(out.expanduser()) if out else None
    names = _names(list(dict.fromkeys(videos)), folder)
    suffix = "txt" if format == "text" else format
    if folder:
        _require_writable(folder, [f"{name}.{suffix}" for name in names.values()], Path(events).expanduser())
    elif format in ("vtt", "srt") and len(names) > 1:
        raise InputError("a subtitle file is for one video. Add --out DIR to get a file for each")
    from vcap_lib.captioning import Model, render

    settings: dict[str, Any] = {} if prompt is None else {"prompt": prompt}
    loaded = Model(model, tidy=True, trust_code=trust_code, **settings)
    captioned = {}
    for file, name in names.items():
        try:
            video = replace(loaded.caption(file, events, encoding), id=name)
            text = render({file: video}, format, folder.path) if folder else ""
        except InputError as error:
            if not str(error).startswith(str(file.expanduser())):
                raise  # a fault of the model or the events would come again with every video
            say(f"vcap: {error}")
            continue
        if not video.events:
            say(f"{file}: blank or without any event, so there is nothing to describe")
        captioned[file] = video
        if folder:
            written = folder.path / f"{name}.{suffix}"
            with folder.writing([written.name], source=_source(file, folder)):
                write_text(written, text)
            print(written, flush=True)
    if captioned and not folder:
        print(render(captioned, format), end="")
    if len(captioned) < len(names):
        raise typer.Exit(2)


def _require_writable(folder: OutputFolder, names: list[str], events: Path) -> None:
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"{folder.path}: is a file, and --out takes a folder")
    if events.resolve() in {(folder.path / name).resolve() for name in names}:
        raise InputError(f"{events}: holds the events, and the captions would replace it. Give another --out")
    folder.require_own(names)


def _source(file: Path, folder: OutputFolder) -> str:
    """What tells this video from others of its name, even from one that later lies in its place."""
    file = file.expanduser()
    place = os.path.relpath(file.parent.resolve() / file.name, folder.path.resolve())
    if not file.is_file():
        return place
    with file.open("rb") as content:
        return f"{place}, {file.stat().st_size} bytes, starting {zlib.crc32(content.read(2**20)):08x}"


def _names(files: list[Path], folder: OutputFolder | None) -> dict[Path, str]:
    """Each file's stem. It is numbered if another video has it, in this call or in an earlier one to `folder`."""
    earlier = {}
    taken = set()
    if folder:
        for name, entry in folder.record().items():
            if entry.source and (folder.path / name).exists():
                earlier[entry.source] = Path(name).stem
                taken.add(Path(name).stem.casefold())
    uses = Counter(file.stem.casefold() for file in files)
    names = {}
    for file in files:
        name = file.stem
        if folder and _source(file, folder) in earlier:
            name = earlier.pop(_source(file, folder))
        elif uses[name.casefold()] > 1 or name.casefold() in taken:
            numbered = (f"{file.stem}-{number}" for number in count(1))
            name = next(each for each in numbered if each.casefold() not in taken and each.casefold() not in uses)
        if name != file.stem:
            say(f"{file} shares its name with another video, and is called '{name}'")
        taken.add(name.casefold())
        names[file] = name
    return names
