"""A table as LaTeX at 9 pt. What is too wide for the page is cut into panels, and what is too long into floats."""

import re
from collections.abc import Collection, Iterator, Sequence
from math import ceil

# In points. The text of `article` on A4 is 345 by 598, and other classes have more.
_WIDTH = 345
_HEIGHT = 590
_LINE = 10
_GAP = 2  # between rows, where a cell has two lines
_AROUND = 19  # a panel's rules, and the space above it
_PADDING = 3
_WIDEST_CELL = 135
_SIGNS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bracket would open that break's optional argument
    "*": "{*}",
    "λ": r"$\lambda$",
    "†": r"$\dagger$",
}
_MINUS = re.compile(r"(?<![\w.\0-])-(?=\d)")
_BREAK = re.compile(r"([-+_=/]|[^\W_]{10}(?=\w))")

type Grid = Sequence[Sequence[str]]  # the header, then the rows


def latex_table(
    grid: Grid, bold: Collection[tuple[int, int]], caption: str, notes: str, label: str, together: int
) -> str:
    """`bold` holds places in the grid. The last `together` columns share a panel if they can."""
    label = "tab:" + (re.sub(r"[^A-Za-z0-9.]+", "-", label).strip("-.") or "scores")
    floats = [[_tabular(grid, *panel, bold) for panel in page] for page in pages(grid, caption, notes, together)]
    title = rf"\caption{{{plain(caption)}}}\label{{{label}}}"
    continued = rf"Table~\ref{{{label}}}, continued\par"
    lines = [r"% Needs \usepackage{booktabs}."]
    for at, panels in enumerate(floats):
        lines += [r"\begin{table}[htbp]", r"\centering", continued if at else title]
        lines += [rf"\fontsize{{9}}{{{_LINE}}}\selectfont\setlength{{\tabcolsep}}{{{_PADDING}pt}}", *panels]
        if notes and at == len(floats) - 1:
            lines.append(rf"\medskip\raggedright {plain(notes)}\par")
        lines.append(r"\end{table}")
    return "\n".join([*lines, ""])


def pages(grid: Grid, caption: str, notes: str, together: int) -> list[list[tuple[list[int], list[int]]]]:
    """The panels on each page, as their rows and columns."""
    caption_height = 10 + 12 * ceil(1.15 * _width(f"Table 10: {caption}") / _WIDTH)
    notes_height = 6 + _LINE * ceil(1.05 * _width(notes) / _WIDTH)
    room = _HEIGHT - caption_height - notes_height
    found: list[list[tuple[list[int], list[int]]]] = [[]]
    used = 0
    for columns in _panels(grid, together):
        for rows, height in _stretches(grid, columns, room):
            if used + height > room and found[-1]:
                found.append([])
                used = 0
            found[-1].append((rows, columns))
            used += height
    return found


def plain(text: str) -> str:
    return _MINUS.sub("$-$", " ".join(text.split()).translate({ord(sign): code for sign, code in _SIGNS.items()}))


def _width(line: str) -> float:
    """Of Computer Modern at 9 pt, rounded up."""
    line = _MINUS.sub("+", line)  # a minus is as wide as a plus, and a hyphen is narrow
    widths = ((r"[- .,\[\]()ijlft]", 3.2), (r"[MW%]", 9.5), (r"[+<>=A-Zmw]", 7.3), (r"[\da-z]", 4.9), (r".", 7.3))
    return sum(next((width for signs, width in widths if re.match(signs, sign)), 0) for sign in line)


def _lines(grid: Grid, row: int, column: int) -> list[str]:
    """A heading of several words takes two lines."""
    return grid[row][column].split("\n") if row else grid[row][column].split(" ", 1)


def _panels(grid: Grid, together: int) -> Iterator[list[int]]:
    """The columns of each. All begin with the first, which names the rows."""

    def column_width(column: int) -> float:
        widest = max(_width(line) for row in range(len(grid)) for line in _lines(grid, row, column))
        return min(widest, _WIDEST_CELL) + 2 * _PADDING

    widths = list(map(column_width, range(len(grid[0]))))
    panel = [0]
    for column in range(1, len(widths)):
        wanted = sum(widths[column:]) if column == len(widths) - together else widths[column]
        if len(panel) > 1 and sum(widths[at] for at in panel) + wanted > _WIDTH:
            yield panel
            panel = [0]
        panel.append(column)
    yield panel


def _stretches(grid: Grid, columns: list[int], room: int) -> Iterator[tuple[list[int], int]]:
    """The panel's rows, in stretches that fit a page, with their heights. Rows with nothing to show are left out."""

    def height(row: int) -> int:
        cells = (_lines(grid, row, column) for column in columns)
        return _LINE * max(sum(_wrapped(line) for line in lines) for lines in cells) + gap

    gap = _gap(grid)
    rows: list[int] = []
    empty = height(0) + _AROUND
    used = empty
    for row in range(1, len(grid)):
        if any(grid[row][column] for column in columns[1:]) or not any(grid[row][1:]):
            if used + height(row) > room and rows:
                yield rows, used
                rows = []
                used = empty
            rows.append(row)
            used += height(row)
    yield rows, used


def _gap(grid: Grid) -> int:
    return _GAP if any("\n" in cell for row in grid for cell in row) else 0


def _wrapped(line: str) -> int:
    return 1 if _width(line) <= _WIDEST_CELL else ceil(1.15 * _width(line) / _WIDEST_CELL)


def _tabular(grid: Grid, rows: list[int], columns: list[int], bold: Collection[tuple[int, int]]) -> str:
    def cell(row: int, column: int) -> str:
        first, *rest = map(_fitted, _lines(grid, row, column))
        lines = [rf"\textbf{{{first}}}" if (row, column) in bold else first, *rest]
        stacked = r" \\ ".join(lines)
        return (
            rf"\begin{{tabular}}[t]{{@{{}}{'c' if column else 'l'}@{{}}}}{stacked}\end{{tabular}}" if rest else stacked
        )

    header, *body = (" & ".join(cell(row, column) for column in columns) + r" \\" for row in (0, *rows))
    opening = rf"\medskip\begin{{tabular}}{{l{'c' * (len(columns) - 1)}}}"
    between_rows = f"\n\\addlinespace[{_GAP}pt]\n" if _gap(grid) else "\n"
    body_text = between_rows.join(body)
    return "\n".join([opening, r"\toprule", header, r"\midrule", body_text, r"\bottomrule", r"\end{tabular}\par"])


def _fitted(line: str) -> str:
    if _wrapped(line) == 1:
        return plain(line)
    breakable = plain(_BREAK.sub("\\1\0", line)).replace("\0", r"\allowbreak{}")
    return rf"\parbox[t]{{{_WIDEST_CELL}pt}}{{\raggedright {breakable}\strut}}"
