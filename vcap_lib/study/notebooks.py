"""Which notebook a run executes on which variant, and executing it through papermill."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import write_text
from vcap_lib.study.catalogue import CHAPTER_CAPTIONERS
from vcap_lib.study.loading import packaged
from vcap_lib.study.stage import Stage
from vcap_lib.study.study import Study
from vcap_lib.study.unit import Unit


def all_notebooks() -> list[str]:
    return sorted(file.stem for file in packaged("notebooks").glob("[0-9][0-9]_*.ipynb"))


def find_notebook(name: str) -> str:
    """`4`, `04`, `phrases`, `04_phrases` and `04_phrases.ipynb` all name one notebook."""
    stem = Path(name).stem
    for notebook in all_notebooks():
        if stem.zfill(2) in (notebook, *notebook.split("_", 1)):
            return notebook
    raise unknown("notebook", name, all_notebooks())


def suits(notebook: str, unit: Unit) -> bool:
    """Whether the variant has what the chapter is about."""
    match notebook[:2]:
        case "03" | "04":
            return unit._pipeline.uses_phrases
        case "05" | "08":
            return unit._pipeline.blueprint.is_network and unit.settings.loss.name in ("cluster", "soft", "control")
        case "07":
            return bool(unit.discriminators())
        case "11":
            videos = unit.settings.data.videos
            has_files = bool(unit.settings.data.demo) or unit._pipeline.sources.has(videos)
            return has_files and all(stream.backbone for stream in unit.settings.streams.values())
    return CHAPTER_CAPTIONERS.get(notebook[:2], unit.settings.captioner) == unit.settings.captioner


def extra_stages(notebook: str, study: Study, unit: Unit) -> list[Stage]:
    """What the chapter compares its variant with."""
    if notebook[:2] == "08":
        others = [
            study.unit(unit.variant, unit.seed, {"loss.name": name}) for name in ("cross-entropy", "cluster", "control")
        ]
    elif notebook[:2] == "10" and unit.settings.baseline not in study.settings.systems:
        others = [study.unit(unit.settings.baseline, unit.seed)]
    else:
        return []
    return [stage for other in others for stage in other._pipeline.targets()]


def execute(notebook: str, parameters: dict[str, Any], folder: Path) -> None:
    """Leave the executed copy and its HTML in `folder`."""
    import papermill
    from nbconvert import HTMLExporter

    # Without this, a kernel called python3 in the user's home would take the place of this environment's.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    folder.mkdir(parents=True, exist_ok=True)
    copy = folder / f"{notebook}.ipynb"
    try:
        executed = papermill.execute_notebook(
            packaged("notebooks") / copy.name,
            copy,
            parameters,
            progress_bar=False,
            request_save_on_cell_execute=False,
            extra_arguments=["--log-level=ERROR"],
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in ("InputError", "OSError"):
            raise InputError(f"{notebook}: {error.evalue}") from None
        raise
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    page, _ = exporter.from_notebook_node(executed, {"metadata": {"name": notebook}})
    write_text(copy.with_suffix(".html"), page)


def plan(units: Sequence[Unit], only: Sequence[str]) -> dict[str, Unit | None]:
    """Each notebook's variant: the first that suits it. One that is asked for by name may fall back on its own."""
    chosen = {
        notebook: next((unit for unit in units if suits(notebook, unit)), None)
        for notebook in sorted(map(find_notebook, only)) or all_notebooks()
    }
    return {notebook: unit for notebook, unit in chosen.items() if unit or only}
