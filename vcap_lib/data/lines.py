"""Layouts of one caption a line, without a header: MSVD's, Flickr's and Conceptual Captions'."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import numbered_lines
from vcap_lib.base.settings import validated
from vcap_lib.data.fields import CAPTION
from vcap_lib.data.model import Event, Video

_URL_CELL = re.compile(r'[\t,;] *"?https?://', re.IGNORECASE)
_PICTURE_CELL = re.compile(r'^"?[^,;\n]{1,255}\.(?:jpe?g|png)(?:#\d+)?"? *[,;]', re.IGNORECASE | re.MULTILINE)
_FLICKR_HEADER = re.compile(r"\A\s*image_name *\| *comment_number *\| *comment *$", re.IGNORECASE | re.MULTILINE)
_FLICKR_ROW = re.compile(r"^([^|\n]+)\| *\d+ *\|?", re.MULTILINE)
_LINES_LOOKED_AT = 20


def unquoted(cell: str) -> str:
    """The publishers leave stray quotation marks, which a CSV reader would trip over. Spreadsheets add paired ones."""
    cell = cell.strip()
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if quoted else cell


def flickr_as_id_lines(text: str) -> str:
    """Kaggle's Flickr30k `results.csv` is no CSV: its quotation marks are stray, and one row lacks a bar."""
    body, found = _FLICKR_HEADER.subn("", text)
    return _FLICKR_ROW.sub("\\1\t", re.sub(r"(?m)\t|^\|+$", " ", body)) if found else text


def without_titles(text: str, separator: str) -> str:
    """Blanks the first lines as long as they fill one cell alone, which is how a spreadsheet saves a title."""
    titles = re.match(rf"(?:(?:[^{separator}\n]*[{separator}][{separator} ]*)?\n)*", text)
    return "\n" * titles[0].count("\n") + text[titles.end() :] if titles else text


def read_id_lines(text: str, path: Path) -> list[Video]:
    """MSVD's `id<tab>caption` and Flickr's `name#n<tab>caption`."""
    captions = defaultdict(list)
    for number, line in numbered_lines(without_titles(text, "\t")):
        name, *cells = map(unquoted, line.split("\t"))
        if not name or not cells or any(cells[1:]):
            raise InputError(
                f"{path}: line {number}: expected an id, one tab and a caption, "
                "or a table whose header names the columns 'video' and 'caption'"
            )
        captions[re.sub(r"#\d+$", "", name)].append(validated(CAPTION, cells[0], f"{path}: line {number}"))
    if captions and all(" " in name and re.fullmatch(r"[!-~]+", "".join(texts)) for name, texts in captions.items()):
        raise InputError(f"{path}: the captions seem to come before the ids. Add a header: caption, a tab, video")
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]


def read_captions_without_ids(text: str, path: Path) -> list[str] | None:
    """Captions alone, or each with its URL as in Conceptual Captions. None for any other layout."""
    start = "\n".join(line for _, line in islice(numbered_lines(text), _LINES_LOOKED_AT))
    with_urls = _URL_CELL.search(start)
    if not with_urls and ("\t" in start or _PICTURE_CELL.search(start)):
        return None
    captions = []
    for number, line in numbered_lines(text):
        caption, *url = _URL_CELL.split(line, 1) if with_urls else [line]
        if with_urls and not url:
            if re.findall(r"\w+", line.lower()) == ["caption", "url"]:  # the header that img2dataset asks for
                continue
            # The row's number names its picture, so a stray line would shift every caption after it.
            raise InputError(f"{path}: line {number}: expected a caption, a tab and a URL")
        captions.append(validated(CAPTION, unquoted(caption), f"{path}: line {number}"))
    return captions
