"""Give the committed chapters the outputs of the demo: of the run that is named, or else of a fresh one."""

import argparse
import base64
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from PIL import Image

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
MAX_BYTES = 500_000
_PICTURE_WIDTH, _PICTURE_COLOURS = 900, 64
_UNWANTED = {
    "a path": r"(?<![\w<./:)\]-])~?/[\w.-]+/|\b[A-Z]:\\\w",
    "a timing": r"\d\d:\d\d<|it/s|s/it|\d gone,|\b(?:in|took|time:?) [\d.]+ ?(?:m?s|sec\w*|min\w*)\b|\d{4}-\d\d-\d\dT",
    "progress": r"(?m)^making \w+|^  epoch \d+/\d+",
    "an address in memory": r" at 0x",
}


def faults(notebook: NotebookNode) -> Iterator[str]:
    """What must not be committed."""
    if (size := len(nbformat.writes(notebook).encode())) > MAX_BYTES:
        yield f"{size:,} bytes, over the limit of {MAX_BYTES:,}"
    for cell in notebook.cells:
        if set(cell.metadata) - {"tags"}:
            yield "a record of its execution"
        for output in cell.get("outputs", ()):
            if output.output_type == "error":
                yield f"an error: {output.ename}"
            shown = [each for kind, each in output.get("data", {}).items() if kind.startswith("text/")]
            text = re.sub(r";base64,[\w+/=]+", "", "\n".join([output.get("text", ""), *shown]))
            for kind, pattern in _UNWANTED.items():
                if found := re.search(pattern, text):
                    yield f"{kind}: {found[0]}"


def with_outputs(notebook: NotebookNode, executed: NotebookNode) -> NotebookNode:
    """Only the outputs are taken. The executed copy's cell of parameters and its metadata hold paths and times."""
    code = [cell for cell in executed.cells if cell.cell_type == "code"]
    given = next(cell for cell in code if "injected-parameters" in cell.metadata.get("tags", ()))
    if not {'study = "demo"', "settings = []"} <= set(given.source.splitlines()):
        raise ValueError("the run is not of the demo as it is")  # other data may not be ours to publish
    code.remove(given)
    own = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if [cell.source for cell in own] != [cell.source for cell in code]:
        raise ValueError("its code has changed since the run")
    for number, (cell, done) in enumerate(zip(own, code, strict=True), 1):
        cell.execution_count, cell.outputs = number, []
        for output in done.outputs:
            if "text" in output and cell.outputs and cell.outputs[-1].get("name") == output.name:
                cell.outputs[-1].text += output.text  # where a kernel cuts printed text is a matter of time
                continue
            if "execution_count" in output:
                output.execution_count = number
            if picture := output.get("data", {}).get("image/png"):
                output.data["image/png"] = _shrunk(picture)
            cell.outputs.append(output)
    return notebook


def _shrunk(encoded: str) -> str:
    picture, file = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), io.BytesIO()
    picture.thumbnail((_PICTURE_WIDTH, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(_PICTURE_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def refresh(run: Path, folder: Path = NOTEBOOKS) -> None:
    """All chapters, or none."""
    fresh = {}
    for file in sorted(folder.glob("[0-9][0-9]_*.ipynb")):
        try:
            fresh[file] = with_outputs(nbformat.read(file, 4), nbformat.read(run / "notebooks" / file.name, 4))
        except (OSError, ValueError) as error:
            sys.exit(f"{file.name}: {error}")
        if found := list(faults(fresh[file])):
            sys.exit(f"{file.name} would hold {'; '.join(found)}")
    for file, notebook in fresh.items():
        nbformat.write(notebook, file)
    print(f"{len(fresh)} chapters, {sum(file.stat().st_size for file in fresh) / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, help="a finished run of the demo, such as runs/demo")
    with tempfile.TemporaryDirectory() as scratch:
        if (run := parser.parse_args().run) is None:
            run = Path(scratch, "demo")
            command = [sys.executable, "-m", "vcap_lib", "run", "demo", "--out", str(run)]
            if status := subprocess.run(command, env=os.environ | {"VCAP_CACHE": ""}).returncode:
                sys.exit(status)
        refresh(run)


if __name__ == "__main__":
    main()
