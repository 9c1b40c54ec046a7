"""`--slurm` and `vcap status`, on a real Slurm."""

import re
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import slurm_node
from colour_model import write_function_model
from slurm_node import slurm, wait_until
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.base.slurm import SlurmOptions, SlurmQueue

# It stands in for training, which saves its checkpoint in a `finally`, and on SIGTERM unless that has a handler.
SAVES_WHEN_STOPPED = """
import pathlib, signal, sys, time
if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    pathlib.Path("begun").touch()
    time.sleep(600)
finally:
    pathlib.Path("saved").touch()
"""


@pytest.fixture(scope="module")
def node():
    if not slurm_node.can_start():
        pytest.skip("this needs Slurm, and root for a network namespace")
    # A socket's path must be short.
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as monkeypatch,
        slurm_node.running(Path(folder), monkeypatch),
    ):
        yield


def queued():
    return dict(line.split() for line in slurm("squeue", "--noheader", "--array", "--format=%i %j").splitlines())


def test_jobs_without_a_gpu_ask_for_none_and_take_their_own_options():
    options = SlurmOptions.parse("partition=a,b, gpus=1,gres=gpu:a100:1,Cpus_per_task=8,cpu.partition=short,array=3")
    assert options.gpu == {"partition": "a,b", "gpus": "1", "gres": "gpu:a100:1", "cpus-per-task": "8"}
    assert (options.cpu, options.array) == ({"partition": "short", "cpus-per-task": "8"}, 3)


@pytest.mark.parametrize("text", ["gpu", "time=", "array=0", "output=x", "comment=a\nreboot", "a b=1"])
def test_options_that_cannot_be_meant_are_refused(text):
    with pytest.raises(InputError, match="--slurm"):
        SlurmOptions.parse(text)


def test_a_study_gives_a_plain_run_s_scores_though_a_job_is_cancelled(node, vcap, study_file, tmp_path):
    run = ["run", study_file, "--no-notebooks", "--set=seeds=[0, 1]", "--set=selector=visual", "--set=also=[]"]
    out = tmp_path / "on slurm/run"
    submit = partial(vcap, *run, "--out", out, "--slurm", "partition=closed,time=30")
    assert submit()[0] == 0
    first = queued()
    trainings = [job for job, name in first.items() if "captioner" in name]
    assert len(trainings) == 4 and len(first) == 6
    assert submit()[0] == 0 and queued() == first

    slurm("scancel", trainings[0])
    assert vcap("status", study_file, "--out", out)[1].endswith("Jobs: 4 waiting, 2 cancelled\n")
    assert submit()[0] == 0
    second = queued()
    assert sorted(second.values()) == sorted(first.values()) and len(second.keys() - first.keys()) == 2

    slurm("scontrol", "update", "PartitionName=closed", "State=UP")
    assert vcap(*run, "--out", tmp_path / "plain/run")[0] == 0
    wait_until(lambda: not queued())
    assert vcap("status", out)[1].endswith("Jobs: 6 done\n")
    pd.testing.assert_frame_equal(pd.read_csv(out / "scores.csv"), pd.read_csv(tmp_path / "plain/run/scores.csv"))
    logs = {job: SlurmQueue(out).log(job).read_text() for job in second}
    assert sum(log.count("making captioner") for log in logs.values()) == 4
    assert "Every stage is made" in submit()[1] and not queued()


@pytest.mark.parametrize("cause", ["out of time", "pre-empted"])
def test_a_job_that_is_stopped_saves_and_is_queued_again(node, tmp_path, monkeypatch, cause):
    monkeypatch.chdir(tmp_path)
    queue = SlurmQueue(tmp_path)
    with queue.submitting():
        job = queue.submit("slow", [partial(exec, SAVES_WHEN_STOPPED)], {"time": "30", "constraint": False}, ["key"])
    wait_until(Path("begun").exists)
    if cause == "pre-empted":
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    else:
        slurm("scancel", "--batch", "--signal=USR2", job.id)
    wait_until(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING\n")
    queue.refresh()
    assert Path("saved").exists() and queue.queued() == {"key": job}
    slurm("scancel", job.id)
    wait_until(lambda: not queued())


def test_a_folder_is_labelled_by_an_array_and_a_failed_task_s_log_is_named(node, vcap, tmp_path, monkeypatch):
    write_video(tmp_path / "videos/a.mp4", [(200, 30, 30)] * 8)
    (tmp_path / "videos/broken.mp4").write_text("not a video")
    write_function_model(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "labels"
    command = ["caption", tmp_path / "videos", "--model=model", "--trust-code", "--events=whole", "--out", out]
    submit = partial(vcap, *command, "--format=sidecar", "--slurm=time=30")
    assert "2 videos submitted" in submit()[2] and "0 videos submitted" in submit()[2]
    wait_until(lambda: not queued())
    assert (out / "a.txt").read_text() == "A red field."
    status = vcap("status", out)[1]
    (log,) = re.findall("log: (.*)", status)
    assert status.startswith("failed") and "in 2 tasks" in status and "broken.mp4" in Path(log).read_text()

    (tmp_path / "videos/broken.mp4").unlink()
    assert "0 videos submitted" in submit()[2]
