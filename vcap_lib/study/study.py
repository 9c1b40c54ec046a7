"""A study: its settings, its variants, and the results that the cache holds of them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.plugins import with_references
from vcap_lib.base.settings import validated
from vcap_lib.report.rows import Row
from vcap_lib.study.cache import Cache, default_root, digest
from vcap_lib.study.catalogue import SELECTORS, VARIANTS
from vcap_lib.study.loading import find_study, merged, nested, parse_assignments, read_study
from vcap_lib.study.pipeline import REPORTED_SPLITS, Pipeline
from vcap_lib.study.results import make_row
from vcap_lib.study.settings import StudySettings
from vcap_lib.study.stages.proposals import is_a_file
from vcap_lib.study.stages.scores import Scores
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.sweeps import MARK, combinations
from vcap_lib.study.systems import System
from vcap_lib.study.unit import Unit

_SETTINGS = TypeAdapter(StudySettings)
_OF_GOING_ON = ("init_from", "objective")
_NAME = re.compile(r"\w[\w.-]*")  # variants and selectors become file names


class Study:
    """`study` is a built-in name or a YAML path, and `settings` are KEY=VALUE pairs that override it."""

    def __init__(
        self,
        study: str | Path,
        data: str | Path | None = None,
        out: str | Path | None = None,
        settings: Iterable[str] = (),
    ) -> None:
        self.file = find_study(str(study))
        self.name = self.file.stem
        self.reference = self.name if str(study) == self.name else str(self.file)
        self.assignments = [settings] if isinstance(settings, str) else list(settings)
        self._assigned = parse_assignments(self.assignments)
        self._base = merged({"selectors": SELECTORS, "variants": VARIANTS}, read_study(self.file))
        self.settings = validated(_SETTINGS, merged(self._base, self._assigned), self._where())
        for name in (*self.settings.variants, *self.settings.selectors, *self.settings.systems):
            _require_plain_name(name, self.file)
        if both := self.settings.systems.keys() & self.settings.variants.keys():
            raise InputError(f"{self.file}: '{min(both)}' names both a variant and a system. Rename the system")
        self.data = self._data_folder(data)
        # JupyterLab starts a notebook in its own folder, and its results belong with those of `vcap run`.
        home = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
        self.out = Path(out).expanduser().resolve() if out else home / "runs" / self.name
        self._cache = Cache(default_root(self.out.parent), curves=self.out / "tensorboard")
        self._sources: dict[str, Sources] = {}

    def _where(self, variant: str | None = None) -> str:
        return f"{self.file}{' with --set' if self._assigned else ''}{f', variant {variant}' if variant else ''}"

    def _data_folder(self, given: str | Path | None) -> Path:
        if given:
            return Path(given).expanduser().resolve()
        beside = any((self.file.parent / name).exists() for name in self.settings.data.text_files())
        return self.file.parent if beside else Path(os.environ.get("VCAP_DATA") or ".").resolve()

    @property
    def variants(self) -> list[str]:
        return list(self.settings.variants)

    def _swept(self, variant: str) -> dict[str, dict[str, Any]]:
        """The variants that its `sweep` makes, each with its values."""
        return combinations(variant, self.unit(variant).settings.sweep)

    def _changes(self, variant: str, visited: tuple[str, ...] = ()) -> dict[str, Any]:
        if variant not in self.settings.variants:
            raise unknown("variant", variant, self.variants)
        if variant in visited:
            raise InputError(f"{self.file}: the variant '{variant}' extends itself")
        changes = dict(self.settings.variants[variant])
        parent = changes.pop("extends", None)
        return merged(self._changes(str(parent), (*visited, variant)), changes) if parent else changes

    def unit(
        self,
        variant: str | None = None,
        seed: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
    ) -> Unit:
        """`overrides` maps dotted keys, such as "loss.lam", to values. A value of None changes nothing.

        A function or class may stand wherever `file.py:Name` may. With a `name`, the unit is a row beside its variant.
        """
        _require_plain_name(name or "unit", self.file)
        variant = variant or self.settings.run[0]
        seed = self.settings.seeds[0] if seed is None else seed
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise InputError(f"the seed should be a whole number from 0, not '{seed}'")
        layers = [nested(key, with_references(value)) for key, value in (overrides or {}).items() if value is not None]
        return Unit(name or variant, self._pipeline(variant, seed, layers))

    def _pipeline(
        self, variant: str, seed: int, layers: list[dict[str, Any]], visited: tuple[str, ...] = ()
    ) -> Pipeline:
        base = variant.partition(MARK)[0]
        if base != variant:
            if variant not in (swept := self._swept(base)):
                raise unknown("variant", variant, swept or self.variants)
            layers = [{"baseline": base}, *(nested(*pair) for pair in swept[variant].items()), *layers]
        # What `--set` says of going on from a variant is not meant for that variant itself.
        assigned = {key: each for key, each in self._assigned.items() if not visited or key not in _OF_GOING_ON}
        mapping = merged(self._base, self._changes(base), assigned, *layers)
        settings = validated(_SETTINGS, mapping, self._where(variant))
        if is_a_file(settings.proposer):
            settings = settings.model_copy(update={"proposer": str(self._find(settings.proposer))})
        key = digest(self._cache.plain(settings.data))
        sources = self._sources.setdefault(key, Sources(self._cache, settings.data, self.data))
        if (start := settings.init_from) in visited:
            raise InputError(f"{self.file}: init_from leads from '{start}' back to itself. Set it in a variant")
        return Pipeline(settings, sources, seed, self._pipeline(start, seed, [], (*visited, start)) if start else None)

    def systems(self, beside: Unit | None = None) -> list[System]:
        """The outputs that `systems` lists, each file as a seed. They are scored on the videos of `beside`."""
        listed = {name: [files] if isinstance(files, str) else files for name, files in self.settings.systems.items()}
        unit = beside or self.unit()
        return [
            System(name, seed, self._find(file), unit)
            for name, files in listed.items()
            for seed, file in enumerate(files)
        ]

    def _find(self, name: str) -> Path:
        places = [folder / Path(name).expanduser() for folder in (self.data, self.file.parent, Path.cwd())]
        return next((place for place in places if place.exists()), places[0])

    def finished(self, *also: Unit | System) -> list[Row]:
        """Every scored split that the cache holds for the study's variants and seeds. It trains nothing.

        The units in `also` take the place of those with their variant and seed. The study's `systems` follow,
        on each split that both they and one of those rows have.
        """
        sweeping = [name for name, own in self.settings.variants.items() if name in self.settings.run or "sweep" in own]
        names = [*self.variants, *(swept for name in sweeping for swept in self._swept(name))]
        units = {(variant, seed): self.unit(variant, seed) for variant in names for seed in self.settings.seeds}
        units |= {(unit.variant, unit.seed): unit for unit in also if isinstance(unit, Unit)}
        rows: list[Row] = []
        seen = set()
        for unit in units.values():
            try:
                key = unit._pipeline.scores(unit.settings.selector, "test").key
            except InputError:
                continue  # it cannot run in this study, for lack of a bank, say
            # A variant can equal an earlier one: on single clips, the pairwise head plays no part.
            if key not in seen or unit in also:
                rows += _finished_rows(unit)
            seen.add(key)
        return rows + [row for split in REPORTED_SPLITS for row in self._outside_rows(rows, split)]

    def _outside_rows(self, rows: list[Row], split: str) -> Iterator[Row]:
        own = [row.unit for row in rows if row.split == split and isinstance(row.unit, Unit)]
        own.sort(key=lambda unit: unit.variant != self.settings.baseline)
        for system in self.systems(own[0]) if own else ():
            if system.predictions(split):
                yield _row(system, "", split, system.scores(split))


def _require_plain_name(name: str, file: Path) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{file}: '{name}' cannot name a variant, selector or system. Use letters, digits, . - and _")


def _finished_rows(unit: Unit) -> Iterator[Row]:
    pipeline = unit._pipeline
    # A variant that was never run may share its network, and so its other selectors' scores, with one that was.
    if not any(pipeline.scores(unit.settings.selector, split).is_finished() for split in REPORTED_SPLITS):
        return
    for selector in pipeline.selectors:
        for split in REPORTED_SPLITS:
            if (stage := pipeline.scores(selector, split)).is_finished():
                yield _row(unit, selector, split, stage)


def _row(unit: Unit | System, selector: str, split: str, stage: Scores) -> Row:
    result = stage.result()
    stage.cache.announce(f"warning: {line}" for line in result.warnings)
    return make_row(unit, selector, split, result)
