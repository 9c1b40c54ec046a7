"""The field types that the readers share."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.settings import validated
from vcap_lib.data.model import MAX_CAPTION_CHARACTERS


def _whole_number_as_text(value: Any) -> Any:
    # pandas writes 101 as 101.0 once a column has had a gap.
    number = isinstance(value, int | float | str) and re.fullmatch(r"(-?\d+)(\.0)?", str(value))
    return number[1] if number else value


def _well_formed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # JSON can spell half of a surrogate pair, which no encoder takes afterwards.
    return unicodedata.normalize("NFC", value.encode(errors="replace").decode()).replace("\xa0", " ")


Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True), BeforeValidator(_whole_number_as_text)]
Caption = Annotated[str, StringConstraints(max_length=MAX_CAPTION_CHARACTERS), BeforeValidator(_well_formed)]
Seconds = Annotated[float, Field(allow_inf_nan=False)]
NAME: TypeAdapter[str] = TypeAdapter(Name)
CAPTION: TypeAdapter[str] = TypeAdapter(Caption)


def entries[T: BaseModel](shape: type[T], items: Any, path: Path, section: str, id_key: str) -> list[T]:
    """Check a JSON list entry by entry, so that a fault is reported with the entry's id."""
    if not isinstance(items, list):
        raise InputError(f"{path}: '{section}' should be a list")
    adapter = TypeAdapter(shape)
    checked = []
    for number, item in enumerate(items, 1):
        known_id = f", id '{item[id_key]}'" if isinstance(item, dict) and id_key in item else ""
        checked.append(validated(adapter, item, f"{path}: entry {number} of {section}{known_id}"))
    return checked
