"""Executed notebooks as pages that need no network and no script, and link to each other."""

import html
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_text
from vcap_lib.report.templates import filled

type Cell = Mapping[str, Any]

_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DISPLAYED = re.compile(r"^\$\$(.+?)\$\$$", re.DOTALL | re.MULTILINE)


def write_chapter_pages(folder: Path) -> None:
    """A page beside each notebook that ran to its end. All are written again, as their neighbours may be new."""
    chapters = dict(_finished(folder))
    names = list(chapters)
    titles = {name: _title(cells) or name for name, cells in chapters.items()}
    prose = mistune.create_markdown(renderer=_Prose(names), plugins=["table", "math"])
    for at, name in enumerate(names):
        page = filled(
            Path(__file__).with_name("chapter.html"),
            name=name,
            titles=titles,
            before=names[at - 1] if at else None,
            after=next(iter(names[at + 1 :]), None),
            cells=[_cell(cell, prose) for cell in chapters[name]],
            colours=HtmlFormatter().get_token_style_defs(".code"),
        )
        write_text(folder / f"{name}.html", page)


def chapter_titles(folder: Path) -> dict[str, str]:
    """The title of each chapter that has a page in `folder`, by its file's stem."""
    return {name: _title(cells) or name for name, cells in _finished(folder) if (folder / f"{name}.html").exists()}


def _finished(folder: Path) -> Iterator[tuple[str, list[Cell]]]:
    for file in sorted(folder.glob("[0-9][0-9]_*.ipynb")):
        with suppress(InputError):  # a run was killed as it wrote
            notebook = read_json(file)
            states = (cell["metadata"].get("papermill", {}).get("status") for cell in notebook["cells"])
            if not {"pending", "running", "failed"} & set(states):
                yield file.stem, notebook["cells"]


def _title(cells: list[Cell]) -> str:
    lines = ("".join(cell["source"]).partition("\n")[0] for cell in cells if cell["cell_type"] == "markdown")
    return next((line.removeprefix("# ") for line in lines if line.startswith("# ")), "")


class _Prose(mistune.HTMLRenderer):
    def __init__(self, chapters: Collection[str]) -> None:
        super().__init__(escape=False)
        self._chapters = chapters

    def block_math(self, text: str) -> str:
        # Equations that stand side by side go below each other on a narrow screen.
        parts = text.split(r"\qquad") if r"\begin" not in text else [text]
        return f'<div class="equation">{"".join(_mathml(part, "block") for part in parts)}</div>\n'

    def inline_math(self, text: str) -> str:
        return _mathml(text, "inline")

    def block_code(self, code: str, info: str | None = None) -> str:
        return _code(code) if info == "python" else super().block_code(code, info)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A run's folder has neither the manual nor the chapters that were not executed."""
        if (name := url.removesuffix(".ipynb")) in self._chapters:
            return super().link(text, f"{name}.html", title)
        return super().link(text, url, title) if "://" in url else text


def _mathml(latex: str, display: str) -> str:
    """The converter knows no \\arg, and browsers set no space after a function and stretch a norm's bars unevenly."""
    latex = re.sub(r"\\(arg|log|ln)\b(?![_^(])", r"\\,\\mathrm{\1}\\,", latex)
    return re.sub(
        r"<mo[^>]*>(?=&#x0*(2016|7C);)", '<mo stretchy="false" lspace="0" rspace="0">', convert(latex, display=display)
    )


def _cell(cell: Cell, prose: mistune.Markdown) -> dict[str, Any]:
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        # Jupyter takes $$ anywhere, and mistune only on lines of their own.
        return {"kind": "prose", "source": prose(_DISPLAYED.sub(lambda found: f"$$\n{found[1].strip()}\n$$", source))}
    kind = "given" if "injected-parameters" in cell["metadata"].get("tags", ()) else "code"
    return {"kind": kind, "source": _code(source), "outputs": list(_outputs(cell.get("outputs", ())))}


def _code(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter(cssclass="code")))


def _outputs(outputs: list[Cell]) -> Iterator[str]:
    for stream, group in groupby(outputs, lambda output: output.get("name")):
        if stream:
            yield _plain("".join("".join(each["text"]) for each in group), "warning" if stream == "stderr" else "")
        else:
            yield from (_shown(each["data"], each["metadata"]) for each in group if "data" in each)


def _shown(data: Mapping[str, Any], metadata: Mapping[str, Any]) -> str:
    if "image/png" in data:
        about = metadata.get("image/png", {})
        width = f' width="{int(about["width"])}"' if "width" in about else ""
        picture = "".join(data["image/png"]).strip()
        return f'<img src="data:image/png;base64,{picture}" alt="{html.escape(about.get("alt", "A figure"))}"{width}>'
    return "".join(data["text/html"]) if "text/html" in data else _plain("".join(data.get("text/plain", "")))


def _plain(text: str, kind: str = "") -> str:
    return f'<pre class="{kind}">{html.escape(_TERMINAL_COLOUR.sub("", text))}</pre>'
