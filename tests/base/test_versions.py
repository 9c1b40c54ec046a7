import json
import subprocess
import sys

import numpy as np

import vcap_lib


def test_versions_are_read_without_importing_the_libraries():
    code = "import json, sys, vcap_lib.base.versions as v; print(json.dumps([v.versions(), list(sys.modules)]))"
    found, imported = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert (found["numpy"], found["vcap"]) == (np.__version__, vcap_lib.__version__)
    assert {"python", "platform", "torch", "spacy", "pycocoevalcap"} <= found.keys() and "pytest" not in found
    assert not {"numpy", "torch"} & set(imported)
