"""A blind comparison of two systems: a folder for the raters, and beside it the key, which they must not get."""

import hashlib
import random
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json, write_text
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import say
from vcap_lib.base.settings import validated
from vcap_lib.data.model import Event, Video
from vcap_lib.data.predictions import read_predictions, with_ids_of
from vcap_lib.report.media import find_files, screens
from vcap_lib.report.templates import filled

KEY_SUFFIX = ".vcap-key.json"


class Key(BaseModel):
    """`first` says for each video, in the page's order, whose caption stands first."""

    format: Literal[1] = 1
    comparison: str
    a: str
    b: str
    seed: int
    eligible: int  # videos with a file, and a caption from both
    alike: int  # those of them where the two captions are the same words
    first: dict[str, Literal["A", "B"]]

    @classmethod
    def read(cls, file: Path) -> "Key":
        return validated(TypeAdapter(cls), read_json(file), f"{file}: not a key of vcap rate")


def write_rating_page(
    a: Path, b: Path, videos: Path, out: Path, count: int, seed: int, encoding: str | None = None
) -> tuple[Path, Path]:
    """Returns the page and the key."""
    pairs = _pairs(a, b, encoding)
    files = find_files(pairs, videos)
    # Two equal captions would cost a rater's time, and tell nothing.
    differing = sorted(name for name in files if pairs[name]["A"] != pairs[name]["B"])
    if not differing:
        raise InputError(f"{a} and {b} have the same words for every video, so there is nothing to ask")
    chance = random.Random(seed)
    sample = chance.sample(differing, min(count, len(differing)))
    # Each system stands first equally often, so that a liking for one place favours neither.
    orders = chance.sample(["AB", "BA"] * ((len(sample) + 1) // 2), len(sample))
    captions = {name: [pairs[name][side] for side in order] for name, order in zip(sample, orders, strict=True)}
    key = Key(
        comparison=hashlib.sha256(ascii(captions).encode()).hexdigest()[:12],
        a=str(a),
        b=str(b),
        seed=seed,
        eligible=len(files),
        alike=len(files) - len(differing),
        first={name: "A" if order == "AB" else "B" for name, order in zip(sample, orders, strict=True)},
    )
    out = out.expanduser().resolve()
    key_file = _save(key, out)
    folder = OutputFolder(out)
    folder.require_own(["index.html"])
    shown = screens([Video(name, (Event(()),)) for name in sample], files, out, own=True)
    items = [{"video": name, "screen": shown[name], "captions": captions[name]} for name in sample if shown[name]]
    if not items:
        raise InputError(f"{videos}: none of the {len(sample):,} chosen videos can be read")
    content = {"comparison": key.comparison, "items": items}
    page = filled(Path(__file__).with_name("rating.html"), title="Which caption is better?", content=content)
    with folder.writing(["index.html"]):
        write_text(out / "index.html", page)
    say(f"{len(items):,} of {len(files):,} videos are asked about; {key.alike:,} with equal captions were not drawn")
    return out / "index.html", key_file


def _pairs(a: Path, b: Path, encoding: str | None) -> dict[str, dict[str, list[str]]]:
    first = read_predictions(a, encoding=encoding)
    second = with_ids_of(read_predictions(b, encoding=encoding), first)
    both = {name: {"A": plain(first[name]), "B": plain(second[name])} for name in first if name in second}
    pairs = {name: pair for name, pair in both.items() if all(pair.values())}
    if not pairs:
        raise InputError(f"no video has a caption in both files. {a} has {some(first, 3)}; {b} has {some(second, 3)}")
    if lone := [name for name in first | second if name not in pairs]:
        say(f"warning: {len(lone):,} videos lack a caption in one file, and are left out: {some(lone, 3)}")
    return pairs


def plain(events: Sequence[Event]) -> list[str]:
    """Sentences without the capitals, punctuation and spacing by which a rater would come to know a system."""
    text = unicodedata.normalize("NFKC", "\n".join(event.sentences[0] for event in events)).lower().replace("’", "'")
    text = re.sub(r" +(?=n't\b|'(?:s|re|ve|ll|d|m)\b)", "", text)  # a tokenizer writes "do n't" and "man 's"

    def without_mark(sign: re.Match[str]) -> str:
        return " " if unicodedata.category(sign[0]).startswith("P") else sign[0]

    # Those in "man's" and "2.5" belong to the word.
    marks = re.compile(r"(?!(?<=\w)'\w|(?<=\d)[.,:]\d)[\W_]")
    sentences = (marks.sub(without_mark, each).split() for each in re.split(r"[.!?]\s|[\n。]", text))
    return [" ".join(words) for words in sentences if words]


def _save(key: Key, out: Path) -> Path:
    """Answers that raters have given mean nothing without their key, so no other key is ever written over."""
    file = out.parent / f"{out.name}{KEY_SUFFIX}"
    if file.exists():
        earlier = Key.read(file)
        if (earlier.comparison, earlier.first) != (key.comparison, key.first):
            raise InputError(f"{file}: is the key of another comparison, whose answers need it. Choose another --out")
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: is not an empty folder, and raters get all that is in it. Choose another --out")
    write_json(file, key.model_dump())
    return file
