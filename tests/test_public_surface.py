"""What programs may rely on: the names that the manual shows. Run this file to write `public-surface.txt` anew.

A line that goes from that file breaks programs, and needs its upgrade step in the changelog.
"""

import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import papermill
import typer
from pydantic import BaseModel

import vcap_lib
from vcap_lib.cli import app
from vcap_lib.study.loading import packaged
from vcap_lib.study.settings import StudySettings
from vcap_lib.study.variants import SELECTORS, VARIANTS

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("public-surface.txt")


def parameters(name, function):
    """A line for each, so that a further one with a default changes no line. Returns and types are left out."""
    listed = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    yield f"{name}() needs {sum(each.default is each.empty and '*' not in str(each)[:1] for each in listed)}"
    for place, each in enumerate(listed):
        default = "" if each.default is each.empty else " = " + re.sub(r" at 0x\w+", "", repr(each.default))
        yield f"{name}({'keyword' if each.kind == each.KEYWORD_ONLY else place}: {each.name}{default})"


def members(name, value):
    yield name
    if inspect.isfunction(inspect.unwrap(value) if callable(value) else value):
        yield from parameters(name, value)
    elif inspect.isclass(value) and issubclass(value, BaseModel):
        yield from settings(f"{name}.", value)
    elif inspect.isclass(value):
        # These are handed out, and never made by a user.
        if name.rpartition(".")[2] not in ("Unit", "EventView", "Inputs", "Lesson") and "__init__" in vars(value):
            yield from parameters(name, value.__init__)
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        yield from (f"{name}.{each.name}" for each in fields if not each.name.startswith("_"))
        for key in (key for key in vars(value) if not key.startswith("_")):
            is_method = inspect.isroutine(getattr(value, key)) and callable(getattr(value, key))
            yield from parameters(f"{name}.{key}", getattr(value, key)) if is_method else [f"{name}.{key}"]


def settings(prefix, model):
    for key, field in model.model_fields.items():
        kinds = [field.annotation, *getattr(field.annotation, "__args__", ())]
        if inner := next((each for each in kinds if inspect.isclass(each) and issubclass(each, BaseModel)), None):
            yield from settings(f"{prefix}{key}.", inner)
        else:
            yield f"{prefix}{key}"


def surface():
    packages = [f"vcap_lib.{each.name}" for each in pkgutil.iter_modules(vcap_lib.__path__) if each.ispkg]
    for package in map(import_module, ["vcap_lib", *packages]):
        for name in getattr(package, "__all__", ()):
            if package is vcap_lib:  # its names are those of the packages below
                yield f"vcap_lib.{name}"
            else:
                yield from members(f"{package.__name__}.{name}", getattr(package, name))
    for name, command in typer.main.get_command(app).commands.items():
        yield f"vcap {name}"
        yield from (f"vcap {name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))
    yield from settings("setting ", StudySettings)
    yield from (f"variant {name}" for name in VARIANTS)
    yield from (f"selector {name}" for name in SELECTORS)
    yield from (f"study {file.stem}" for file in packaged("studies").glob("*.yaml"))
    for file in packaged("notebooks").glob("*.ipynb"):
        yield from (f"notebook {file.stem} {name}" for name in papermill.inspect_notebook(str(file)))


def shown():
    """The lines of `surface` whose own name stands in the manual."""
    manual = "".join(file.read_text("utf-8") for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    words = set(re.findall(r"[\w-]+", manual))
    return {line for line in surface() if re.split(r"[. ]", line.partition("(")[0])[-1] in words}


def test_the_record_holds_what_the_manual_shows_and_nothing_else():
    recorded = set(RECORD.read_text("utf-8").splitlines())
    assert sorted(recorded - shown()) == [], "programs that were written against a release would break"
    assert sorted(shown() - recorded) == [], f"if these are meant to last, run `python {__file__}`"


if __name__ == "__main__":
    RECORD.write_text("\n".join(sorted(shown())) + "\n", "utf-8")
