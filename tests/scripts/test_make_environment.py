import re
import subprocess
import sys

import make_environment as environment
import pytest
import yaml
from packaging.requirements import Requirement

LOCK = yaml.safe_load(environment.LOCK.read_text())
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the lock and CUDA are for Linux")


def test_the_lock_satisfies_environment_yml():
    _, from_conda, from_pip = environment.requirements()
    files = [re.fullmatch(r"(?:linux-64|noarch)/(\S+)-(\S+)-\S+ [0-9a-f]{64}( \w+)?", line) for line in LOCK["conda"]]
    in_conda, in_pip = {file[1]: file[2] for file in files}, dict(line.split("==") for line in LOCK["pip"])
    from_conda = [re.sub(r"(?<=\w)=([\d.]+)$", r"==\1.*", entry) for entry in from_conda]
    for entries, locked in ((from_conda, in_conda), (from_pip, in_pip)):
        for wanted in map(Requirement, entries):
            assert wanted.specifier.contains(locked[wanted.name]), wanted
    assert LOCK["requirements"] == environment.digest(str(environment.requirements())), "refresh the lock"


@linux_only
def test_the_lock_gives_way_to_a_new_requirement_or_an_old_system_but_not_to_a_comment(monkeypatch, tmp_path):
    def usable(addition, glibc):
        (tmp_path / "environment.yml").write_text(original + addition)
        monkeypatch.setattr(environment.platform, "libc_ver", lambda: ("glibc", glibc))
        return environment.usable_lock() is not None

    original = environment.SPECIFICATION.read_text()
    monkeypatch.setattr(environment, "SPECIFICATION", tmp_path / "environment.yml")
    monkeypatch.setattr(environment.platform, "machine", lambda: "x86_64")
    assert usable("# a comment\n", "2.28") and not usable("  - wandb\n", "2.28") and not usable("", "2.17")


@pytest.mark.parametrize(("has_wheel", "expected"), [(True, environment.FAISS_GPU), (False, "faiss-cpu==1")])
def test_a_cuda_build_ends_with_one_faiss(monkeypatch, tmp_path, has_wheel, expected):
    installed = {"faiss-cpu"}

    def pip(_, verb, *arguments):
        names = {argument for argument in arguments if not argument.startswith("-")}
        if verb == "install" and environment.FAISS_GPU in names and not has_wheel:
            raise subprocess.CalledProcessError(1, "pip")
        (installed.update if verb == "install" else installed.difference_update)(names)

    monkeypatch.setattr(environment, "pip", pip)
    environment.install_from_pip(tmp_path, ["faiss-cpu==1", "grimp==3"], cuda=True)
    assert installed == {expected, "grimp==3"}


@linux_only
def test_a_build_for_cuda_stays_one_when_the_lock_changes(monkeypatch, tmp_path):
    builds = []
    for name in ("STAMP", "OPTIONS", "LOCK"):
        monkeypatch.setattr(environment, name, tmp_path / name)
    monkeypatch.setattr(environment, "build_with_rattler", builds.append)
    for arguments in ([], [], ["--cuda", "13.0"], []):
        environment.main(arguments)
    environment.LOCK.write_text("newer")
    environment.main([])
    assert builds == [[], ["--cuda", "13.0"], ["--cuda", "13.0"]]
