"""What every notebook starts with: its study, its unit of work, and a place for its figures."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.data.model import Video
from vcap_lib.evaluation.scoring import Result
from vcap_lib.figures.style import save_figure, use_style
from vcap_lib.figures.tables import Table
from vcap_lib.study.cache import digest
from vcap_lib.study.study import Study
from vcap_lib.study.systems import System
from vcap_lib.study.tables import systems, tables
from vcap_lib.study.unit import Unit


class Chapter:
    """The first six arguments are the parameters that all notebooks share; `overrides` is as in `Study.unit`."""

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
        self.study = Study(study, data, out, settings)
        self._overrides = dict(overrides or {})
        self.unit = self.study.unit(variant, seed, overrides)
        self._figures = self.study.out / "figures"
        if self.unit.settings != self.study.unit(variant).settings or self.unit.seed != self.study.settings.seeds[0]:
            # An experiment must not overwrite the figures that the run's report shows.
            self._figures /= f"changed-{digest([self.study._cache.plain(self.unit.settings), self.unit.seed])[:6]}"
        use_style()
        pd.set_option("display.html.use_mathjax", False, "display.max_colwidth", 120, "display.precision", 3)
        print(f"Study {self.study.name}, variant {self.unit.variant}, seed {self.unit.seed}")
        print(". ".join(filter(None, [self.study.settings.notice, self.study.settings.description])))

    def relative(self, variant: str | None = None, overrides: Mapping[str, Any] | None = None) -> Unit:
        """Another unit with this chapter's seed and overrides."""
        return self.study.unit(variant or self.unit.variant, self.unit.seed, self._overrides | dict(overrides or {}))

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
        """The results in the cache, by system and then by seed. `also` is as in `Study.finished`."""
        return systems(self.study.finished(self.unit, *also), split)

    def tables(self, split: str, *also: Unit | System) -> dict[str, Table]:
        return tables(self.study, self.study.finished(self.unit, *also), split)

    def show(self, figure: Figure, name: str) -> None:
        """Save the figure as PDF and PNG in the run's folder, with the study's notice, and display it."""
        from IPython.display import Image, display
        from matplotlib import pyplot

        path = save_figure(figure, self._figures / name, self.study.settings.notice)
        pyplot.close(figure)
        display(Image(path.read_bytes(), width=round(110 * figure.get_figwidth()), alt=name.replace("_", " ")))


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
