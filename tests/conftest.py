import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from tiny import write_study

from vcap_lib.evaluation.java import shared_meteor

gc.set_threshold(20_000)  # as the command does

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ["VCAP_DATA"]).resolve() if os.environ.get("VCAP_DATA") else None


@pytest.fixture(scope="session", autouse=True)
def real_data_only_on_request():
    # Not at import: parallel workers inherit the environment after that.
    os.environ.pop("VCAP_DATA", None)


@pytest.fixture(scope="session")
def real_data():
    if REAL_DATA is None:
        pytest.skip("VCAP_DATA is not set")
    return REAL_DATA


@pytest.fixture(scope="session", autouse=True)
def meteor():
    with shared_meteor() as process:
        yield process


@pytest.fixture(autouse=True)
def no_outside_cache(monkeypatch):
    monkeypatch.setenv("VCAP_CACHE", "")


@pytest.fixture
def study_file(tmp_path):
    return write_study(tmp_path / "data")


@pytest.fixture
def vcap(monkeypatch, capsys):
    """Run the command in this process, and return its exit status, stdout and stderr."""
    from vcap_lib.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["vcap", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
