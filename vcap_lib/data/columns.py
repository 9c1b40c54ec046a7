"""What the name of a column or key says that it holds, and the columns that a user names."""

import re
from collections.abc import Mapping, Sequence

from vcap_lib.base.errors import InputError, some, unknown

# Patterns of names, as `plain` leaves them. The first that fits is taken.
_USUAL = ("video", "videoid", "clip", "file", "filename", "image", "imageid", "clipid")
_FILES = ("(video|clip|image|img)(file)?name", "(video|clip|image|img)(file|path)", "videos")
VIDEO = (*_USUAL, *_FILES, "id", "(file)?path", "vid|vidid|img|imgid|youtubeid", "name|key")
ASSISTANT = r"(gpt|assistant)\d*"
_CAPTIONS = tuple(rf"{name}s?(\d*|[a-e])" for name in ("caption", "sentence", "description", "text"))
CAPTIONS = (*_CAPTIONS, r"caps?\d*", ASSISTANT)
TRUTH = r"(reference|ref|gt|groundtruth|gold|true|target)(caption|sentence|text)?s?\d*|captions?(gt|ref|true)"
REFERENCES = (*CAPTIONS, TRUTH, "encap", "chcap", "narration", "paragraph", "comment", "answers?")
PREDICTED = (
    "filteredresps",
    "(predicted|pred|generated|model)(caption|sentence|text|answer)s?|captions?(pred|predicted|generated)"
    "|predict(ed)?|preds?|generated|generations?|predictions?|hyps?|hypothes[ie]s|candidates?",
)
# Beside any of these, `caption` holds the reference.
OUTPUTS = (*PREDICTED, "(model)?(response|completion)s?|resps", "(model)?outputs?(caption|text)?")
PREDICTIONS = (*OUTPUTS, *CAPTIONS)
PROMPT = r".*(prompt|question|query|instruction|input)s?|(human|user|system)\d*"
STATEMENTS = "statements|events"

_TEXT_ROLES = ("caption", "reference", "prediction")
TIME_ROLES = ("start", "end", "timestamp", "start_ms", "end_ms", "start_frame", "end_frame", "fps")
_ROLES = ("video", *_TEXT_ROLES, "statements", "split", *TIME_ROLES)


def plain(name: str) -> str:
    """`Video ID (required)` is the column `videoid`, and `Caption (2)` is `caption2`."""
    return re.sub(r"\((?!\d+\))[^()]*\)|[\W_]", "", name.lower())


def is_named(name: str, *patterns: str) -> bool:
    return bool(re.fullmatch("|".join(patterns), plain(name)))


def columns_named(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    keys = list(map(plain, names))
    found = ([at for at, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, found), [])


def meaning(path: Sequence[str]) -> str:
    """The name that a nested key goes by: `doc.video_id` is a video's id, and `prompt.text` is a prompt."""
    *parents, key = path
    if parents and is_named(key, "id|name|key|path"):
        return f"{parents[-1]} {key}"
    if is_named(key, *PREDICTIONS, "value|content|answers?"):
        owners = [name for name in parents if is_named(name, PROMPT, TRUTH, "labels?")]
        if not is_named(key, *OUTPUTS):
            owners += [name for name in parents if is_named(name, *OUTPUTS, ASSISTANT)]
        return owners[0] if owners else key
    return key


class Columns:
    """The keys that a user names, as "video=doc.id,caption=answer" or as a mapping.

    Several files may share them, so a role may have several keys. In each file, the first that it has counts.
    """

    def __init__(self, keys: str | Mapping[str, str] | None = None) -> None:
        if isinstance(keys, str):
            parts = [part.partition("=") for part in re.split(r",(?=[^,=]*=)", keys)]
            self.pairs = [(role.strip(), key.strip()) for role, _, key in parts]
        else:
            self.pairs = list((keys or {}).items())
        self.keys = [key for _, key in self.pairs]
        self.seen: dict[str, None] = {}
        for role, key in self.pairs:
            if not key:
                raise InputError(f"columns: '{role}' names no key. Write it as in video=doc.id,caption=answer")
            if role not in _ROLES:
                raise unknown("kind of column", role, _ROLES)

    def found_in(self, names: Sequence[str]) -> dict[str, int]:
        """Each role's column among `names`. Letter case counts only where it tells two names apart."""
        self.seen.update(dict.fromkeys(names))
        lowered = [name.lower() for name in names]
        found: dict[str, int] = {}
        for role, key in self.pairs:
            if key.lower() in lowered:
                found.setdefault(role, names.index(key) if key in names else lowered.index(key.lower()))
        return found

    def require_found(self) -> None:
        """Call this once all files are read. It refuses a key that none of them had."""
        for key in self.keys:
            if key.lower() not in map(str.lower, self.seen):
                others = f" The keys are {some(self.seen, 40)}" if self.seen else ""
                raise InputError(f"columns: no table or list of records has the key '{key}'.{others}")


def how_to_name(names: Sequence[str], **keys: str) -> str:
    """The end of a refusal: the option that would settle it, and the file's own keys."""
    option = ",".join(f"{role}={key}" for role, key in keys.items())
    option = f"'{option}'" if " " in option else option
    return (
        f"Name the columns, as in --columns {option} (in a study, data.columns or system_columns). "
        f"The file has {some(filter(None, names), 40)}"
    )
