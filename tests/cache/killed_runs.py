"""Run a miniature demo unbroken, and again with a real kill in every stage. Both results are left as JSON.

Each attempt is a fork of this process, which spares it the imports.
"""

import json
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from vcap_lib.cache.store import MANIFEST
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.study import Study
from vcap_lib.text.vectors import load_vectors

home, settings = Path(sys.argv[1]), sys.argv[2:]
replace = Path.replace


def die_at_a_new_kind_of_write(scratch, path):
    stage = path.parent.parent.name
    kind = "rows" if path.suffix == ".npz" else path.name.partition("-")[0]
    if path.parent.parent.parent.name == "vcap-cache" and not (mark := home / "kills" / stage / kind).exists():
        mark.mkdir(parents=True)
        # What is not renamed into place may be half written too.
        in_place = path.parent.glob("[!.]*.*") if kind == MANIFEST else ()
        for file in {scratch, *(file for file in in_place if not file.name.startswith(("part-", "checkpoint")))}:
            os.truncate(file, file.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(scratch, path)


def attempt(name):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if name == "killed":
        Path.replace = die_at_a_new_kind_of_write
    unit = Study("demo", out=home / name / "run", settings=settings).unit("attention-k1-cluster")
    result = [unit.result().scores, repr(unit.predictions()), unit.history().to_json()]
    (home / f"{name}.json").write_text(json.dumps(result))
    os._exit(0)


for slow in ("timm", "torch._dynamo", "ot"):
    import_module(slow)
load_vectors(None)
with shared_meteor() as meteor:
    meteor.statistics(["a"], [["a"]])  # every attempt then finds the index of paraphrases in memory
    assert attempt("unbroken") == 0
    while (status := attempt("killed")) == -signal.SIGKILL:
        pass
sys.exit(status)
