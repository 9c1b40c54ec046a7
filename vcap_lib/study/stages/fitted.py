"""Stages with settings that the training data decides."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.settings import Settings
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Video


class FittedStage(Stage):
    """Its key lists the settings that are `fitted`, and their values are stored before its work starts.

    So a kept result or checkpoint goes on with the values that it was made with, whatever the rule says by then.
    """

    given: Settings
    fitted: Sequence[str] = ()

    def leave_to_the_data(self, given: Settings, names: Iterable[str]) -> None:
        """Those of `names` are fitted that `given` has, and that the study does not set."""
        self.given = given
        unset = type(given).model_fields.keys() - given.model_fields_set
        self.fitted = [name for name in names if name in unset]

    def rule(self, videos: Sequence[Video]) -> Mapping[str, Any]:
        """A value for each setting that can be fitted."""
        raise NotImplementedError

    @property
    def _fitted_file(self) -> Path:
        return self.folder / "fitted.json"

    def chosen(self, videos: Sequence[Video] = ()) -> Any:
        """The settings in effect. It needs the study's `videos` only while no values are stored."""
        if not self.fitted:
            return self.given
        is_stored = self._fitted_file.exists() and self._fitted_file not in self.entry.damaged_files()
        values = read_json(self._fitted_file)["settings"] if is_stored else self.rule(videos)
        return self.given.model_copy(update={name: values[name] for name in self.fitted})

    def store_chosen(self, settings: Settings) -> None:
        if self.fitted:
            values = {name: getattr(settings, name) for name in self.fitted}
            write_json(self._fitted_file, {"format": 1, "settings": values})
