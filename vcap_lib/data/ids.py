"""One video goes by several ids: `7010`, `video7010`, `video7010.mp4`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from vcap_lib.data.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_EXTENSION = re.compile(rf"\.(?:{'|'.join(each[1:] for each in IMAGE_SUFFIXES | VIDEO_SUFFIXES)})$", re.IGNORECASE)


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name) or name


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Each name's id. `a.mp4` is `a` where both occur, unless there is an `a.avi` too."""
    bare = {name: without_extension(name) for name in names}
    counts = Counter(bare.values())
    return {name: each if each in bare and counts[each] == 2 else name for name, each in bare.items()}


def matching_ids(names: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """The id that each name stands for. A name is left out if it fits none, or if the fit is not one to one."""
    ours, theirs = ({name: _bare(name) for name in each} for each in (names, ids))
    matches = _paired(ours, theirs) | {name: name for name in ours if name in theirs}
    our_prefixes, their_prefixes = ({bare.rstrip("0123456789") for bare in each.values()} for each in (ours, theirs))
    if len(our_prefixes) == len(their_prefixes) == 1 and "" in our_prefixes | their_prefixes:
        return _paired(_numbers(ours), _numbers(theirs)) | matches
    return matches


def _bare(name: str) -> str:
    return without_extension(unicodedata.normalize("NFC", name.strip())).removeprefix("v_")


def _numbers(names: dict[str, str]) -> dict[str, str]:
    digits = {name: bare[len(bare.rstrip("0123456789")) :] for name, bare in names.items()}
    return {name: number.lstrip("0") for name, number in digits.items() if number}


def _paired(ours: dict[str, str], theirs: dict[str, str]) -> dict[str, str]:
    """Names whose key occurs once on each side."""
    our_counts, their_counts = Counter(ours.values()), Counter(theirs.values())
    by_key = {key: name for name, key in theirs.items()}
    return {name: by_key[key] for name, key in ours.items() if our_counts[key] == their_counts[key] == 1}
