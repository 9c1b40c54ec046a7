"""Build .venv/ from environment.lock or environment.yml, starting from any Python 3.9 or later.

The conda packages are installed by py-rattler, which this script first puts into a throw-away
virtual environment. The stamp is written last, so an interrupted build is finished by the next call.
"""

from __future__ import annotations

import argparse
import asyncio
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PREFIX = ROOT / ".venv"
SPECIFICATION = ROOT / "environment.yml"
LOCK = ROOT / "environment.lock"
STAMP = PREFIX / "built-from"
OPTIONS = PREFIX / "built-with"
LOCK_GLIBC = "2.28"
FAISS_GPU = "faiss-gpu==1.15.1"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def wanted_stamp() -> str:
    # The environment holds absolute paths, so a moved checkout needs a new one.
    return f"{digest(''.join(file.read_text('utf-8') for file in (SPECIFICATION, LOCK) if file.exists()))} {ROOT}"


def requirements() -> tuple[list[str], list[str], list[str]]:
    """environment.yml's channels, and what it asks of them and of pip."""
    import yaml

    specification = yaml.safe_load(SPECIFICATION.read_text("utf-8"))
    entries = specification["dependencies"]
    from_pip = next(entry["pip"] for entry in entries if isinstance(entry, dict))
    return specification["channels"], [entry for entry in entries if isinstance(entry, str)], from_pip


def usable_lock() -> dict[str, Any] | None:
    import yaml

    library, version = platform.libc_ver()
    if (sys.platform, platform.machine(), library) != ("linux", "x86_64", "glibc"):
        return None
    lock = yaml.safe_load(LOCK.read_text("utf-8")) if LOCK.exists() else {}
    if list(map(int, version.split("."))) < list(map(int, LOCK_GLIBC.split("."))):
        print(f"{LOCK.name} needs glibc {LOCK_GLIBC}, so the versions are solved afresh.")
    elif lock.get("requirements") != digest(str(requirements())):
        print(f"{LOCK.name} was not made from this {SPECIFICATION.name}, so the versions are solved afresh.")
    else:
        return lock
    return None


def locked_records(lock: dict[str, Any]) -> list[Any]:
    """Made without the channel's index, whose later corrections could rule a locked package out."""
    import rattler

    channel = rattler.Channel("conda-forge").base_url
    as_build = getattr(rattler, "BuildString", str)  # the releases for Python 3.9 take a string
    records = []
    for line in lock["conda"]:
        path, sha256, *noarch = line.split()
        subdir, file = path.split("/")
        name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file).rsplit("-", 2)
        details = {"noarch": noarch[0] if noarch else None, "sha256": bytes.fromhex(sha256)}
        package = rattler.PackageRecord(name, version, as_build(build), 0, subdir, **details)
        records.append(rattler.RepoDataRecord(package, file, channel + path, channel))
    return records


def write_lock(prefix: Path) -> None:
    from importlib.metadata import distributions

    installed = [json.loads(file.read_bytes()) for file in (prefix / "conda-meta").glob("*.json")]
    from_conda = [
        f"{each['subdir']}/{each['fn']} {each['sha256']} {each.get('noarch') or ''}".strip()
        for each in sorted(installed, key=lambda each: each["name"])
    ]
    from_pip = sorted(
        f"{each.metadata['Name'].lower()}=={each.version}"
        for each in distributions(path=[str(max(prefix.glob("lib/python3.*/site-packages")))])
        if (each.read_text("INSTALLER") or "").strip() == "pip"
    )
    lines = [
        "# Exact versions for linux-64. Refresh with: python3 scripts/make_environment.py --lock",
        f"requirements: {digest(str(requirements()))}",
        "\n- ".join(["conda:  # conda-forge's file, its SHA-256, and its kind of noarch", *from_conda]),
        "\n- ".join(["pip:", *from_pip]),
    ]
    LOCK.write_text("\n".join(lines) + "\n", "utf-8")


def pip(prefix: Path, *arguments: str) -> None:
    subprocess.run([str(prefix / "bin" / "python"), "-m", "pip", "--quiet", *arguments], check=True)


def install_from_pip(prefix: Path, wanted: list[str], cuda: bool) -> None:
    # The two builds of faiss write the same files, so the one from an earlier build goes first.
    pip(prefix, "uninstall", "--quiet", "--yes", "faiss-cpu", "faiss-gpu")
    if cuda:
        try:
            pip(prefix, "install", "--no-compile", "--only-binary=:all:", FAISS_GPU)
            wanted = [entry for entry in wanted if not entry.startswith("faiss-cpu")]
        except subprocess.CalledProcessError:
            print("faiss-gpu could not be installed here, so faiss-cpu takes its place.")
    pip(prefix, "install", "--no-compile", *wanted)


def install_packages(prefix: Path, lock: dict[str, Any] | None, needs_cuda: bool = False) -> None:
    import rattler.exceptions

    channels, from_conda, from_pip = requirements()
    # Told of a CUDA driver, the solver picks the CUDA build of torch.
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    cuda = any(package.into_generic().name.normalized == "__cuda" for package in machine)
    records = locked_records(lock) if lock else []
    if cuda or not lock:
        # The CUDA builds depend on the driver, so they are solved, at the locked versions of what is asked for by name.
        named = {rattler.MatchSpec(entry).name.normalized for entry in from_conda}
        from_conda += [f"{each.name.normalized} =={each.version}" for each in records if each.name.normalized in named]
        from_conda += ["pytorch * cuda*"] if needs_cuda else []
        try:
            records = asyncio.run(rattler.solve(channels, from_conda, virtual_packages=machine))
        except rattler.exceptions.SolverError as error:
            sys.exit(f"{error}\nNo set of packages fits." + (" --solve allows other versions." if lock else ""))
    asyncio.run(rattler.install(records, prefix, show_progress=sys.stderr.isatty()))
    install_from_pip(prefix, lock["pip"] if lock else from_pip, cuda)


def build(options: argparse.Namespace) -> None:
    os.environ["PIP_ROOT_USER_ACTION"] = "ignore"
    if options.lock:
        # The lock is for any x86-64 machine, and holds nothing that was added to .venv/ by hand.
        os.environ.update(CONDA_OVERRIDE_CUDA="", CONDA_OVERRIDE_GLIBC=LOCK_GLIBC, CONDA_OVERRIDE_ARCHSPEC="x86_64")
        with tempfile.TemporaryDirectory() as folder:
            install_packages(Path(folder), None)
            write_lock(Path(folder))
        return
    if options.cuda:
        os.environ["CONDA_OVERRIDE_CUDA"] = options.cuda
    install_packages(PREFIX, None if options.solve else usable_lock(), bool(options.cuda))
    pip(PREFIX, "install", "--no-deps", "--editable", str(ROOT))
    # Every notebook is a fresh process, and imports take twice as long without bytecode. Some packages
    # ship files that are not meant to compile, so the exit status says nothing.
    python = PREFIX / "bin" / "python"
    subprocess.run([str(python), "-m", "compileall", "-qq", "-j0", str(PREFIX / "lib")], capture_output=True)


def build_with_rattler(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True, symlinks=True)
        pip(Path(folder), "install", "py-rattler>=0.20,<0.31", "pyyaml")
        subprocess.run([str(Path(folder) / "bin" / "python"), __file__, "--install", *arguments], check=True)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description="Build .venv/. --cuda and --solve hold for later builds too.")
    parser.add_argument("--cuda", nargs="?", const="12.9", metavar="VERSION", help="build for this CUDA (12.9)")
    parser.add_argument("--solve", action="store_true", help="take the newest versions instead of the locked ones")
    parser.add_argument("--lock", action="store_true", help="only write the newest versions to environment.lock")
    parser.add_argument("--install", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if (options.lock or options.cuda) and sys.platform != "linux":
        parser.error("--cuda and --lock need Linux")
    if options.lock and platform.machine() != "x86_64":
        parser.error("--lock needs an x86-64 machine")
    if options.install:
        build(options)
    elif options.lock:
        build_with_rattler(["--lock"])
    elif arguments or not STAMP.exists() or STAMP.read_text("utf-8") != wanted_stamp():
        print(f"Building {PREFIX} (a download of about 1.4 GB, more with CUDA) ...", flush=True)
        arguments = arguments or (OPTIONS.read_text("utf-8").split() if OPTIONS.exists() else [])
        STAMP.unlink(missing_ok=True)
        build_with_rattler(arguments)
        OPTIONS.write_text(" ".join(arguments), "utf-8")
        STAMP.write_text(wanted_stamp(), "utf-8")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError:
        sys.exit("The set-up stopped at the error above. Run the same command again to finish it.")
