"""Runs that are shared out: between jobs, and between a machine that prepares and one that only trains."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from tiny import MINIATURE

from vcap_lib.base import workers
from vcap_lib.study import Study, jobs
from vcap_lib.study.run import Run

BARE_MACHINE = """
import shutil, socket, sys

def no_network(*arguments, **options):
    raise SystemExit("it asked for the network")

sys.modules.update(dict.fromkeys(["av", "spacy", "en_core_web_lg", "gensim", "faiss", "ot", "timm"]))
which, socket.socket.connect, socket.getaddrinfo = shutil.which, no_network, no_network
shutil.which = lambda name, **options: None if name == "java" else which(name, **options)
from vcap_lib.cli import main
main()
"""


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")  # which a run with jobs sets for good


def made(cache):
    return {
        file.relative_to(cache): file.read_bytes()
        for pattern in ("*/*/part-*.json", "*/*/history.json")
        for file in cache.glob(pattern)
    }


def test_two_jobs_give_the_results_of_one(study_file, tmp_path, capfd):
    logs = []
    for count in (1, 2):
        study = Study(study_file, out=tmp_path / f"{count}/run", settings=["seeds=[0, 1]", "selector=visual"])
        Run(study, ["advinf"], stop_before="scores").execute(jobs=count)
        logs.append(capfd.readouterr().err)
    alone, shared = logs
    assert "[advinf.seed1] making captioner" in shared and shared.count("making") == alone.count("making")
    assert made(tmp_path / "2/vcap-cache") == made(tmp_path / "1/vcap-cache") != {}
    assert (tmp_path / "2/run/tensorboard/advinf.seed1/captioner").is_dir()


def test_a_job_s_fault_stops_only_what_needs_its_stage(vcap, study_file, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(jobs, "_stages", {})
    for unwanted in ("speak_for", "_held"):  # a thread stands in for the process, and must leave this one as it is
        monkeypatch.setattr(jobs, unwanted, Mock())
    options = ["--set=text.min_count=9999", "--variant=attention-k1", "--jobs=2"]
    status, _, err = vcap("run", study_file, "--out", tmp_path / "run", "--no-notebooks", *options)
    assert status == 2 and err.endswith("Lower text.min_count\n")
    assert "vocabulary has failed" in err and "making captioner" not in err
    assert "making orders" in err.partition("has failed")[2]


@pytest.mark.parametrize(("visible", "count", "cards"), [("", 0, [None] * 3), ("", 2, "010"), ("5,7", 2, "575")])
def test_jobs_take_the_visible_gpus_in_turn(monkeypatch, visible, count, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    assert workers.cards_of_jobs(3) == list(cards)


def test_prepared_stages_are_trained_on_without_java_pyav_spacy_or_a_network(vcap, tmp_path):
    settings = [*MINIATURE, "generator.choose_by=cross-entropy", "discriminators.epochs=1", "also=[greedy, best]"]
    run = ["run", "demo", "--out", tmp_path / "run", "--no-notebooks", "--variant=attention-k1-cluster"]
    run += [f"--set={each}" for each in settings]
    assert vcap(*run, "--stop-before=captioner")[0] == 0 and not (tmp_path / "vcap-cache/captioner").exists()
    command = [sys.executable, "-c", BARE_MACHINE, *run, "--stop-before=scores"]
    bare = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert bare.returncode == 0, bare.stderr
    left = Run(Study("demo", out=tmp_path / "run", settings=settings), ["attention-k1-cluster"]).pending()
    assert {stage.name for stage in left} == {"scores"}


@pytest.mark.parametrize(
    ("options", "advice"),
    [([], "--stop-before scores"), (["--stop-before=scores", "--set=generator.choose_by=METEOR"], "or CIDEr-D")],
)
def test_what_needs_java_is_refused_before_any_work(vcap, study_file, tmp_path, monkeypatch, options, advice):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    status, _, err = vcap("run", study_file, "--out", tmp_path / "run", *options)
    assert status == 2 and advice in err and "making" not in err
