"""Running a sweep: every combination is scored on validation, and only the best goes on to test."""

from functools import cached_property

import pandas as pd

from vcap_lib.base.errors import unknown
from vcap_lib.figures.plots import sweep_figure
from vcap_lib.figures.style import save_figure
from vcap_lib.study.stage import Stage
from vcap_lib.study.study import Study


class Sweep:
    def __init__(self, study: Study, variant: str) -> None:
        self.study, self.variant, self.values = study, variant, study._swept(variant)
        self.metric = study.unit(variant).settings.sweep_by
        self.units = {
            name: [study.unit(name, seed) for seed in dict.fromkeys(study.settings.seeds)] for name in self.values
        }

    def stages(self) -> list[Stage]:
        return [unit._pipeline.scores(unit.settings.selector, "val") for units in self.units.values() for unit in units]

    @property
    def has_effect(self) -> bool:
        """A sweep of a loss's settings, say, leaves a variant with another loss alone."""
        return len({stage.key for stage in self.stages()}) > len(set(self.study.settings.seeds)) or len(self.units) == 1

    @cached_property
    def scores(self) -> pd.DataFrame:
        """(combinations, seeds)"""
        results = {name: [unit.result("val").scores for unit in units] for name, units in self.units.items()}
        if self.metric not in (known := next(iter(results.values()))[0]):
            raise unknown("metric for sweep_by", self.metric, known)
        return pd.DataFrame({name: [each[self.metric] for each in scores] for name, scores in results.items()}).T

    @property
    def chosen(self) -> str:
        return str(self.scores.mean(axis=1).idxmax())

    def draw(self) -> None:
        values = pd.DataFrame(list(self.values.values()), list(self.values))
        figure = sweep_figure(values, self.scores, f"validation {self.metric}", f"Chosen: {self.chosen}")
        save_figure(figure, self.study.out / "figures" / f"sweep_{self.variant}", self.study.settings.notice)
