"""A variant for each combination of some settings' values, and the choice among them on validation."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import short_name

MARK = "@"  # between a variant's name and its values
MAX_COMBINATIONS = 500


def combinations(variant: str, sweep: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination's name, as `advinf@width=64,dropout=0.1`, with its dotted keys and values."""
    if (count := prod(map(len, sweep.values()))) > MAX_COMBINATIONS:
        raise InputError(f"the sweep has {count:,} combinations, and the limit is {MAX_COMBINATIONS}")
    if outer := [key for key in sweep if key.partition(".")[0] in ("seeds", "run", "sweep", "variants", "systems")]:
        raise InputError(f"'{outer[0]}' belongs to the whole study, and cannot be swept")
    ends = [key.rpartition(".")[2] for key in sweep]
    keys = ends if len(set(ends)) == len(ends) else list(sweep)
    options = [_labelled(values).items() for values in sweep.values()]
    return {
        variant + MARK + ",".join(f"{_plain(key)}={label}" for key, (label, _) in zip(keys, chosen, strict=True)): {
            key: value for key, (_, value) in zip(sweep, chosen, strict=True)
        }
        for chosen in (product(*options) if sweep else ())
    }


def _labelled(values: Sequence[Any]) -> dict[str, Any]:
    distinct = [value for at, value in enumerate(values) if value not in values[:at]]
    labels = [_plain(short_name(value) if isinstance(value, str) else str(value)) for value in distinct]
    if len(set(labels)) < len(labels):
        labels = [f"{label}-{number}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, distinct, strict=True))


def _plain(text: str) -> str:
    """It becomes part of a file's name."""
    return re.sub(r"[^\w.-]+", "_", text).strip("_")[-40:] or "none"
