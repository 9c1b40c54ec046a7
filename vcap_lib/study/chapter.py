"""What every notebook starts with: its study, its unit of work, and a place for its figures."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from matplotlib.figure import Figure

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import write_text
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import FOR_THE_REPORT, say
from vcap_lib.base.settings import map_values
from vcap_lib.cache.keys import digest
from vcap_lib.captioners.base import NETWORKS
from vcap_lib.data.model import Video
from vcap_lib.evaluation.scoring import Result
from vcap_lib.figures.style import save_figure, use_style
from vcap_lib.figures.tables import Table
from vcap_lib.report.leaderboard import Leaderboard
from vcap_lib.study.results import boards, tables
from vcap_lib.study.study import Study
from vcap_lib.study.unit import System, Unit

_OF_THE_NETWORK = "captioner."  # as in "captioner.epochs": that setting of whichever network the variant has


class Chapter:
    """The first six arguments are the parameters that all notebooks share; `overrides` is as in `Study.unit`.

    A key such as "captioner.epochs" sets that of whichever network the variant has.
    """

    def __init__(
        self,
        study: str | Path,
        variant: str | None = None,
        seed: int | None = None,
        data: str | Path | None = None,
        out: str | Path | None = None,
        settings: Iterable[str] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        from IPython import get_ipython

        if shell := get_ipython():
            refuse_undeclared_parameters(shell.user_ns["In"])
        self.study = open_study(study, data, out, settings)
        self._overrides = dict(overrides or {})
        self.unit = unit_with(self.study, variant, seed, self._overrides)
        use_style()
        pd.set_option("display.html.use_mathjax", False, "display.max_colwidth", 120, "display.precision", 3)
        changes = described(self._overrides)
        print(f"Study {self.study.name}, variant {self.unit.variant}, seed {self.unit.seed}{changes and ', '}{changes}")
        print(". ".join(filter(None, [self.study.settings.notice, self.study.settings.description])))
        for parameter in without_effect(self.study, self.unit, self._overrides):
            say(f"warning: {parameter} changes nothing in how the variant {self.unit.variant} is trained or writes")

    def relative(self, variant: str | None = None, overrides: Mapping[str, Any] | None = None) -> Unit:
        """Another unit with this chapter's seed and overrides."""
        changes = self._overrides | dict(overrides or {})
        return unit_with(self.study, variant or self.unit.variant, self.unit.seed, changes)

    def baseline(self) -> Unit | System:
        """What the chapter's variant is compared with: another variant, or one of the study's `systems`."""
        name = self.unit.settings.baseline
        return next((each for each in self.study.systems(self.unit) if each.variant == name), None) or self.relative(
            name
        )

    def example(self, number: int = 0, split: str = "val") -> Video:
        videos = self.unit.videos(split)
        if not isinstance(number, int) or not 0 <= number < len(videos):
            raise InputError(f"the example should be a number from 0 to {len(videos) - 1}, not '{number}'")
        return videos[number]

    def file(self, video: Video) -> Path:
        if (path := self.unit.file(video)) is None:
            raise InputError(f"the study has no file of the video '{video.id}'. Set `video` to one of yours")
        return path

    def systems(self, split: str, *also: Unit | System) -> dict[str, list[Result]]:
        """The results in the cache that can be compared with the unit's, by system and then by seed.

        `also` is as in `Study.finished`.
        """
        found = self._boards(split, also)
        return found[0].systems if found else {}

    def leaderboard(self, split: str, *also: Unit | System) -> Leaderboard:
        """Score the unit, and give the rows on its videos and protocol, with the gains and p-values of the report."""
        self.unit.result(split)
        return self._boards(split, also)[0]

    def _boards(self, split: str, also: Iterable[Unit | System]) -> list[Leaderboard]:
        """The unit's own comes first."""
        found = boards(self.study, self.study.finished(self.unit, *also), split)
        return sorted(found, key=lambda board: not any(row.unit is self.unit for row in board.rows))

    def tables(self, split: str, *also: Unit | System) -> dict[str, Table]:
        return tables(self.study, self.study.finished(self.unit, *also), split)

    def show(self, figure: Figure, name: str) -> None:
        """Save the figure as PDF and PNG in the run's folder, with the study's notice, and display it.

        Only `vcap run` replaces a figure that its report shows.
        """
        from IPython.display import Image, display
        from matplotlib import pyplot

        stem = (self._folder_for(name) / name).relative_to(self.study.out).as_posix()
        with OutputFolder(self.study.out).writing([f"{stem}.pdf", f"{stem}.png"]):
            path = save_figure(figure, self.study.out / stem, self.study.settings.notice)
        pyplot.close(figure)
        display(Image(path.read_bytes(), width=round(110 * figure.get_figwidth()), alt=name.replace("_", " ")))

    def save(self, name: str, text: str) -> Path:
        """Write a text file into the run's folder, and return its path.

        Outside `vcap run`, the name gets a checksum of the text, so that the run's own file stays.
        """
        path = self.study.out / name
        if not os.environ.get(FOR_THE_REPORT):
            path = path.with_stem(f"{path.stem}-{digest(text)[:6]}")
        with OutputFolder(self.study.out).writing([path.relative_to(self.study.out).as_posix()]):
            write_text(path, text)
        return path

    def _folder_for(self, name: str) -> Path:
        study, unit, report = self.study, self.unit, self.study.out / "index.html"
        is_changed = unit.settings != study.unit(unit.variant).settings or unit.seed != study.settings.seeds[0]
        if not os.environ.get(FOR_THE_REPORT):
            is_shown = report.exists() and f'"figures/{quote(name)}.png"' in report.read_text("utf-8")
            foreign = OutputFolder(study.out).foreign([f"figures/{name}.pdf", f"figures/{name}.png"])
            is_changed = is_changed or is_shown or bool(study.assignments) or bool(foreign)
        folder = study.out / "figures"
        if not is_changed:
            return folder
        return folder / f"changed-{digest([map_values(unit.settings, str), unit.seed])[:6]}"


def open_study(study: str | Path, data: str | Path | None, out: str | Path | None, settings: Iterable[str]) -> Study:
    try:
        return Study(study, data, out, settings or ())
    except InputError as error:
        Study(study, data, out)  # raises if the file is at fault
        raise InputError(f"the parameter settings: {_cause(error)}") from None


def unit_with(study: Study, variant: str | None, seed: int | None, overrides: Mapping[str, Any]) -> Unit:
    plain = study.unit(variant, seed)
    given = _resolved(plain, overrides)
    with _blaming(given):
        unit = study.unit(variant, seed, given)
        if given:
            unit._pipeline.captioner.validate()
        return unit


def without_effect(study: Study, unit: Unit, overrides: Mapping[str, Any]) -> Iterator[str]:
    """The parameters, with their values, that the variant would come out the same without."""
    for name, value in _by_name(overrides).items():
        others = {key: each for key, each in overrides.items() if _name(key) != name}
        with suppress(InputError):  # the variant cannot be scored in this study, or not without this parameter
            without = study.unit(unit.variant, unit.seed, _resolved(unit, others))
            applies = name in _by_name(_resolved(unit, overrides))
            if not applies or (without.settings != unit.settings and _keys(without) == _keys(unit)):
                yield f"{name} = {value!r}"


def described(overrides: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in _by_name(overrides).items())


def _name(key: str) -> str:
    """A parameter is called as the last part of the settings that it changes."""
    return key.rpartition(".")[2]


def _by_name(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {_name(key): value for key, value in overrides.items() if value is not None}


def _resolved(unit: Unit, overrides: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in overrides.items() if value is not None}
    own = {_name(key): given.pop(key) for key in list(given) if key.startswith(_OF_THE_NETWORK)}
    if not own or "loss" not in unit._pipeline.model.needs:
        return given
    section = unit.settings.captioner if unit.settings.captioner in NETWORKS else "options"
    return given | {f"{section}.{name}": value for name, value in own.items()}


def _keys(unit: Unit) -> list[str]:
    return [stage.key for stage in unit._pipeline.targets()]


@contextmanager
def _blaming(overrides: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause = _cause(error)
        named = {key: value for key, value in overrides.items() if re.search(rf"\b{re.escape(_name(key))}\b", cause)}
        raise InputError(f"{described(named or overrides)}: {re.sub(r'^[\w.]+: ', '', cause)}") from None


def _cause(error: InputError) -> str:
    """Without the study's file, which the user has not touched."""
    return re.sub(r"^.+?( with --set|, variant \S+)+: ", "", str(error))


def refuse_undeclared_parameters(cells: Sequence[str]) -> None:
    """papermill only warns of a misspelt parameter. Its cell of values runs right after the declarations."""

    def assigned(cell: str) -> list[str]:
        targets = (node.targets[0] for node in ast.parse(cell).body if isinstance(node, ast.Assign))
        return [target.id for target in targets if isinstance(target, ast.Name)]

    if len(cells) >= 3 and cells[-2].startswith("# Parameters\n"):
        declared = assigned(cells[-3])
        for name in assigned(cells[-2]):
            if name not in declared:
                raise unknown("parameter", name, declared)
