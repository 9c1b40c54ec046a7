"""The base of all typed settings."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from vcap_lib.base.errors import InputError, unknown


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("setting", str(key), cls.model_fields)
        return values


def validated[T](shape: TypeAdapter[T], value: Any, where: str) -> T:
    """Check `value` against `shape`; the first fault becomes an InputError that starts with `where`."""
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(step) for step in fault["loc"])
        cause = "expected a mapping of keys to values" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(": ".join(filter(None, [where, place, cause.removeprefix("Value error, ")]))) from None


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Plain settings with every text changed, keys too."""
    if isinstance(value, dict):
        return {each_text(key, change): each_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
