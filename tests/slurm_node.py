"""A real Slurm of one node, in a network namespace of its own. Its files, key and sockets lie in one folder."""

import os
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=node Default=YES
PartitionName=urgent Nodes=node PriorityTier=2
PartitionName=closed Nodes=node State=DOWN
"""
# Slurm resolves no address until there is an interface beside the loopback.
START = """
ip link set lo up
ip link add near type veth peer name far
ip address add 127.9.9.9/8 dev near
ip link set near up
trap 'kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file key --socket "$PWD/munge.socket" --pid-file munge.pid --seed-file seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D -N node &
echo ready > ready
read -r _
"""


def can_start():
    if os.geteuid() or not all(map(shutil.which, PROGRAMS)):
        return False
    trial = ["unshare", "--net", "ip", "link", "add", "near", "type", "veth", "peer", "name", "far"]
    return subprocess.run(trial, capture_output=True).returncode == 0


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.5)


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@contextmanager
def running(folder, monkeypatch):
    """Meanwhile, Slurm's commands on the PATH lead into the namespace. The daemons end when their input closes."""
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    (folder / "slurm.conf").write_text(CONFIG.format(host=socket.gethostname().partition(".")[0], folder=folder))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    command = ["unshare", "--net", "bash", "-ec", START]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log) as daemons,
    ):
        wait_until((folder / "ready").exists, 60)
        for name in ("sbatch", "squeue", "scancel", "scontrol", "sinfo"):
            enter = ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", shutil.which(name)]
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(enter)} "$@"\n')
            (folder / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        wait_until(lambda: slurm("sinfo", "--noheader", "--Node", "--format=%T").startswith("idle"), 60)
        try:
            yield
        finally:
            slurm("scancel", "--me")
            wait_until(lambda: not slurm("squeue", "--noheader"), 60)
