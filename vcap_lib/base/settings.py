"""The base of all typed settings, and walks over plain ones."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from vcap_lib.base.errors import InputError, unknown


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True
    )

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
        place = ".".join(str(step) for step in fault["loc"]).removesuffix(".str")  # the first choice of a `PartName`
        cause = "expected a mapping of keys to values" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(": ".join(filter(None, [where, place, cause.removeprefix("Value error, ")]))) from None


def map_values(settings: Any, change: Callable[[Any], Any]) -> Any:
    """The settings as dictionaries and lists, with `change` applied to every single value and key."""
    if isinstance(settings, BaseModel | dict):
        return {change(key): map_values(each, change) for key, each in dict(settings).items()}
    if isinstance(settings, list | tuple):
        return [map_values(each, change) for each in settings]
    return change(settings)


def values_in(settings: Any, keys: bool = True) -> Iterator[Any]:
    """Every single value, however deep, and with `keys` those too."""
    if isinstance(settings, BaseModel | dict):
        yield from values_in(list(dict(settings).items() if keys else dict(settings).values()), keys)
    elif isinstance(settings, list | tuple):
        for each in settings:
            yield from values_in(each, keys)
    else:
        yield settings
