"""A study: its settings, its variants, and the results that the cache holds of them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from vcap_lib.base.code import only_appends_to
from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.plugins import REFERENCE, FilePart, Part, short_name
from vcap_lib.base.settings import map_values, validated, values_in
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.keys import digest
from vcap_lib.cache.store import Cache, default_root
from vcap_lib.data.model import SPLITS
from vcap_lib.report.rows import Row, scores_frame
from vcap_lib.study.loading import find_study, from_python, merged, nested, parse_assignments, read_study, with_parent
from vcap_lib.study.migration import EarlierResults
from vcap_lib.study.pipeline import Pipeline
from vcap_lib.study.results import make_row
from vcap_lib.study.run import Run
from vcap_lib.study.settings import StudySettings, names_a_file
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.unit import System, Unit
from vcap_lib.study.variants import MARK, SELECTORS, SIMPLE_BASELINES, VARIANTS, combinations

_SETTINGS = TypeAdapter(StudySettings)
_OF_GOING_ON = ("init_from", "objective")
_OF_THE_CAPTIONER = ("options", *_OF_GOING_ON)
_WITH_PARTS = ("captioner", "proposer", "generator", "loss", "objective", "selectors", "metrics", "data")
_NAME = re.compile(r"\w[\w.-]*")  # variants and selectors become file names


class Study:
    """`study` is a built-in name, a YAML path, or a dictionary of the same keys.

    `settings` are KEY=VALUE pairs that override it. `encoding` is for text files that are not Unicode.
    """

    def __init__(
        self,
        study: str | Path | Mapping[str, Any],
        data: str | Path | None = None,
        out: str | Path | None = None,
        settings: Iterable[str] = (),
        encoding: str | None = None,
    ) -> None:
        self.assignments = [settings] if isinstance(settings, str) else list(settings)
        if encoding:
            self.assignments.append(f"data.encoding={encoding}")
        self._assigned = parse_assignments(self.assignments)
        of_data = self._assigned.get("data")
        if isinstance(of_data, dict) and of_data.get("encoding"):  # a notebook is given the assignments alone
            encoding = str(of_data["encoding"])
        self.reference: str | Mapping[str, Any]  # what opens it again from anywhere
        if isinstance(study, Mapping):
            self.file = Path.cwd() / "study"  # relative paths start where its file would lie
            self.reference = given = from_python(dict(study))
            own = with_parent(given, Path.cwd(), encoding)
        else:
            self.file = find_study(str(study))
            self.reference = self.file.stem if str(study) == self.file.stem else str(self.file)
            own = read_study(self.file, encoding)
        self.name = self.file.stem
        self._origin = "the study" if isinstance(study, Mapping) else str(self.file)

        self._base = merged({"selectors": SELECTORS, "variants": VARIANTS}, own)
        self.settings = validated(_SETTINGS, merged(self._base, self._assigned), self._where())
        if not self.settings.streams or self.settings.data.splits != list(SPLITS):
            self._base = merged(self._defaults_without_training(), self._base)
            self.settings = validated(_SETTINGS, merged(self._base, self._assigned), self._where())
        self._require_sound_names()

        self.data = self._data_folder(data)
        # JupyterLab starts a notebook in its own folder, and its results belong with those of `vcap run`.
        home = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
        self.out = Path(out).expanduser().resolve() if out else home / "runs" / self.name
        self.reopen = partial(Study, self.reference, self.data, self.out, self.assignments)
        self._cache = Cache(default_root(self.out.parent))
        find_earlier = EarlierResults(self._cache.root, self.settings.text.vectors)
        self._builder = Builder(self.out / "tensorboard", find_earlier=find_earlier)
        self._sources: dict[str, Sources] = {}

    def _defaults_without_training(self) -> dict[str, Any]:
        """Such a study runs its own variants, or else its captioner, and compares the others with the first."""
        settings = self.settings
        defaults: dict[str, Any] = {}
        run = [name for name, changes in settings.variants.items() if changes != VARIANTS.get(name)]
        if "run" in settings.model_fields_set:
            run = settings.run
        elif not run and "captioner" in settings.model_fields_set:
            run = [short_name(settings.captioner).rpartition(":")[2]]
            defaults["variants"] = {run[0]: {}}
        elif not run and "vlm" in settings.model_fields_set:
            run = ["vlm"]
        elif not run and settings.data.speech and "train" in settings.data.splits:
            run = ["transformer-copy"]
        elif not run and not settings.systems:
            return {}  # its default variant then says what it lacks
        return defaults | {"run": run, "baseline": next(iter([*run, *settings.systems]), None)}

    def _require_sound_names(self) -> None:
        settings = self.settings
        for name in (*settings.variants, *settings.selectors, *settings.systems):
            self._require_plain_name(name)
        if both := settings.systems.keys() & settings.variants.keys():
            raise InputError(f"{self._origin}: '{min(both)}' names both a variant and a system. Rename the system")
        if strays := settings.system_columns.keys() - settings.systems.keys():
            raise InputError(f"{self._origin}: system_columns names '{min(strays)}', which is not among the `systems`")
        if not settings.run and not settings.systems:
            raise InputError(f"{self._origin}: `run` lists no variant, and there are no `systems`")

    def _require_plain_name(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{self._origin}: '{name}' cannot name a variant, selector or system. Use letters, digits, . - and _"
            )

    def _where(self, variant: str | None = None) -> str:
        return f"{self._origin}{' with --set' if self._assigned else ''}{f', variant {variant}' if variant else ''}"

    def _data_folder(self, given: str | Path | None) -> Path:
        if given:
            return Path(given).expanduser().resolve()
        beside = any((self.file.parent / name).exists() for name in self.settings.data.text_files())
        is_built_in = self.reference == self.name  # an absolute path among its settings would pass for one beside it
        return self.file.parent if beside and not is_built_in else Path(os.environ.get("VCAP_DATA") or ".").resolve()

    def _find(self, name: str) -> Path:
        places = [folder / Path(name).expanduser() for folder in (self.data, self.file.parent, Path.cwd())]
        return next((place for place in places if place.exists()), places[0])

    # Running

    def run(
        self, variants: Sequence[str] = (), *, force: Sequence[str] = (), keep_results: bool = False, jobs: int = 1
    ) -> pd.DataFrame:
        """Do all that `vcap run --no-notebooks` does, whose options these are. Returns `table()`."""
        variants = [variants] if isinstance(variants, str) else variants
        force = [force] if isinstance(force, str) else force
        rows = Run(self, variants).execute(force, keep_results=keep_results, jobs=jobs)
        return scores_frame(self.name, rows or [])

    def table(self, *also: Unit | System) -> pd.DataFrame:
        """A row for each of `finished`, with the columns of scores.csv. It trains nothing."""
        return scores_frame(self.name, self.finished(*also))

    # Variants

    @property
    def variants(self) -> list[str]:
        return list(self.settings.variants)

    def _swept(self, variant: str) -> dict[str, dict[str, Any]]:
        """The variants that its `sweep` makes, each with its values."""
        return combinations(variant, self.unit(variant)._pipeline.settings.sweep)

    def _changes(self, variant: str, visited: tuple[str, ...] = ()) -> dict[str, Any]:
        if variant not in self.settings.variants:
            raise unknown("variant", variant, self.variants)
        if variant in visited:
            raise InputError(f"{self._origin}: the variant '{variant}' extends itself")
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
        self._require_plain_name(name or "unit")
        variant = variant or next(iter(self.settings.run), "advinf")
        seed = self.settings.seeds[0] if seed is None else seed
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise InputError(f"the seed should be a whole number from 0, not '{seed}'")
        layers = [nested(key, from_python(value)) for key, value in (overrides or {}).items() if value is not None]
        return Unit(name or variant, self._pipeline(variant, seed, layers), self._builder)

    def _pipeline(
        self, variant: str, seed: int, layers: list[dict[str, Any]], visited: tuple[str, ...] = ()
    ) -> Pipeline:
        base = variant.partition(MARK)[0]
        if base != variant:
            swept = self._swept(base)
            if variant not in swept:
                raise unknown("variant", variant, swept or self.variants)
            layers = [{"baseline": base}, *(nested(*pair) for pair in swept[variant].items()), *layers]
        # What `--set` says of going on from a variant is not meant for that variant itself.
        assigned = {key: each for key, each in self._assigned.items() if not visited or key not in _OF_GOING_ON}
        changes = self._changes(base)
        mapping = merged(self._base, changes, assigned, *layers)
        if base in SIMPLE_BASELINES and changes.get("captioner") == base:
            # What the whole study says of its captioner is not meant for these rows.
            mapping = {key: each for key, each in mapping.items() if key not in _OF_THE_CAPTIONER} | {"captioner": base}
        if base == changes.get("captioner") == "constant":  # it has one sentence, and nothing to choose
            mapping |= {"selector": "greedy", "also": []}
        settings = validated(_SETTINGS, mapping, self._where(variant))
        settings = validated(_SETTINGS, mapping | self._parts(mapping, settings), self._where(variant))
        if names_a_file(settings.proposer):
            settings = settings.model_copy(update={"proposer": str(self._find(str(settings.proposer)))})

        start = None
        if settings.init_from in visited:
            raise InputError(
                f"{self._origin}: init_from leads from '{settings.init_from}' back to itself. Set it in a variant"
            )
        if settings.init_from:
            start = self._pipeline(settings.init_from, seed, [], (*visited, settings.init_from))
        return Pipeline(settings, self._sources_of(settings), seed, start)

    def _sources_of(self, settings: StudySettings) -> Sources:
        """Variants with the same data share one reading of it."""
        key = digest(map_values(settings.data, lambda each: each.state() if isinstance(each, Part) else each))
        return self._sources.setdefault(key, Sources(self._cache, settings.data, self.data))

    def _parts(self, mapping: Mapping[str, Any], settings: StudySettings) -> dict[str, Any]:
        """The settings that may name a user's part, with each such part as an object that knows the files it reads."""
        listed = [self._find(name) for name in settings.depends_on]
        if absent := [path for path in listed if not path.exists()]:
            raise InputError(f"{absent[0]}: no such file or folder, and `depends_on` lists it")
        if too_wide := list(filter(self._holds_results, listed)):
            raise InputError(f"{too_wide[0]} holds the study's results. In `depends_on`, list what is read in it")
        options = {"captioner": settings.options, "proposer": settings.proposers.options}

        def as_part(key: str, value: Any) -> Any:
            if isinstance(value, str) and REFERENCE.fullmatch(value):
                value = FilePart(value)
            if not isinstance(value, Part):
                return value
            return value.reading([*listed, *self._paths_named(options.get(key, {}), value)])

        return {key: map_values(mapping[key], partial(as_part, key)) for key in _WITH_PARTS if key in mapping}

    def _paths_named(self, options: Mapping[str, Any], part: Part) -> list[Path]:
        """The files and folders that a part could mean by its options. Not its logs, and not those with the results."""
        read = {name: value for name, value in options.items() if not only_appends_to(part.own_source(), name)}
        paths = []
        for text in (each for each in values_in(read, keys=False) if isinstance(each, str) and Path(each).name):
            for base in (Path.cwd(), part.folder, self.file.parent):
                with suppress(OSError, ValueError, RuntimeError):  # a prompt, say, is too long for a path
                    paths.append((base / Path(text).expanduser()).resolve(strict=True))
        return [path for path in dict.fromkeys(paths) if not self._holds_results(path)]

    def _holds_results(self, path: Path) -> bool:
        return any(each.is_relative_to(path.resolve()) for each in (self.out, self._cache.root))

    # Results

    def systems(self, beside: Unit | None = None) -> list[System]:
        """The outputs that `systems` lists, each file as a seed. They are scored on the videos of `beside`."""
        systems = []
        for name, files in self.settings.systems.items():
            for seed, file in enumerate([files] if isinstance(files, str) else files):
                systems.append(System(name, seed, self._find(file), beside or self.unit()))
        return systems

    def _beside_systems(self, units: Iterable[Unit]) -> Unit:
        """The one on whose videos and protocol the `systems` are scored: the baseline, or else the first of `run`."""
        order = [self.settings.baseline, *self.settings.run]
        ranked = sorted(units, key=lambda unit: [*order, unit.variant].index(unit.variant))
        return ranked[0] if ranked else self.unit()

    def _all_units(self) -> list[Unit]:
        """Of every variant, and of the sweeps of those that `run` lists or that have one of their own."""
        settings = self.settings
        sweeping = [name for name, own in settings.variants.items() if name in settings.run or "sweep" in own]
        names = [*self.variants, *(swept for name in sweeping for swept in self._swept(name))]
        return [self.unit(variant, seed) for variant in names for seed in settings.seeds]

    def finished(self, *also: Unit | System) -> list[Row]:
        """Every scored split that the cache holds for the study's variants, their sweeps and seeds. It trains nothing.

        The units in `also` take the place of those with their variant and seed. The study's `systems` follow,
        on each split that both they and one of those rows have.
        """
        settings = self.settings
        own = [self.unit(variant, seed) for variant in self.variants for seed in settings.seeds]
        units = {(unit.variant, unit.seed): unit for unit in (*own, *also) if isinstance(unit, Unit)}
        asked = [unit for unit in units.values() if unit in also or unit.variant in (*settings.run, settings.baseline)]
        others = [unit for unit in units.values() if unit not in asked]

        # Variants can be equal: on single clips, the pairwise head plays no part. Those that were asked for come first.
        seen: set[str | None] = set()
        rows_of: dict[tuple[str, int], list[Row]] = {place: [] for place in units}
        for unit in (*asked, *others):
            key = _own_key(unit)
            if key is None or (key in seen and unit not in asked):
                continue
            seen.add(key)
            rows_of[unit.variant, unit.seed] = list(_finished_rows(unit))
            was_run = rows_of[unit.variant, unit.seed] and unit.variant not in settings.simple_baselines
            for swept in self._combinations(unit) if unit in asked or was_run else ():
                seen.add(key := _own_key(swept))
                if key and (swept.variant, swept.seed) not in units:
                    rows_of[swept.variant, swept.seed] = list(_finished_rows(swept))
        rows = [row for each in rows_of.values() for row in each]
        return rows + [row for split in settings.data.held_out for row in self._outside_rows(rows, split)]

    def _combinations(self, unit: Unit) -> list[Unit]:
        """The units of its variant's sweep, with its seed. None if the sweep changes nothing in that variant."""
        if unit.variant not in self.settings.variants:
            return []
        swept = [self.unit(name, unit.seed) for name in self._swept(unit.variant)]
        keys = [_own_key(each) for each in swept]
        changes_nothing = len(keys) > 1 and len(set(keys)) == 1 and None not in keys
        return [] if changes_nothing else swept

    def _outside_rows(self, rows: list[Row], split: str) -> Iterator[Row]:
        own = [row.unit for row in rows if row.split == split]
        if own or not self.settings.run:
            for system in self.systems(self._beside_systems(own)):
                if system.predictions(split):
                    yield make_row(system, "", split)


def _own_key(unit: Unit) -> str | None:
    """Of its test scores. None if it cannot run in this study, for lack of a bank, say."""
    with suppress(InputError):
        return unit._pipeline.scores(unit.settings.selector, "test").key
    return None


def _finished_rows(unit: Unit) -> Iterator[Row]:
    pipeline = unit._pipeline
    splits = unit.settings.data.held_out
    # A variant that was never run may share its network, and so its other selectors' scores, with one that was.
    if any(pipeline.scores(pipeline.own_selector, split).is_finished() for split in splits):
        for selector in pipeline.selectors:
            for split in splits:
                if pipeline.scores(selector, split).is_finished():
                    yield make_row(unit, selector, split)
