"""Write an example of every stored format, from a miniature of the demo: python make_example.py format-N.zip

An example is never made again. When a format changes, a new one is added, and the old ones must still open.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import yaml
from vcap_lib.study.stages.trained import TrainedStage

from vcap_lib.study import Study
from vcap_lib.study.results import write_results

TRAINING = {"width": 8, "epochs": 3, "batch_size": 1, "learning_rate": 0.03, "dropout": 0.1, "validate_every": 3}
STUDY = {
    "notice": "Generated data",
    "protocol": "paragraph",
    "data": {
        "demo": {"videos": 10, "stills": 10},
        "videos": "videos",
        **{split: {"files": [f"{split}.json"]} for split in ("train", "val", "test")},
    },
    "streams": {"appearance": {"backbone": "untrained/test_resnet", "size": 32, "fps": 1}},
    "banks": [{"captions": "stills.txt", "images": "stills"}],
    "generator": TRAINING | {"choose_by": "cross-entropy"},
    "s2vt": TRAINING,
    "discriminators": TRAINING | {"rounds": 1},
    "decoding": {"samples": 1, "temperature": 0},
    "also": [],
    "selectors": {"all": {"weights": {"visual": 1, "language": 1, "pairwise": 1, "agreement": 1}, "borrow": 1}},
    "variants": {
        "whole": {"extends": "attention-k1-cluster", "selector": "all", "supervision": {"videos": 5}},
        "unfinished": {"extends": "s2vt"},
    },
}

with tempfile.TemporaryDirectory() as scratch:
    home = Path(scratch)
    os.environ["VCAP_CACHE"] = str(home / "vcap-cache")
    (home / "stored.yaml").write_text(yaml.safe_dump(STUDY))
    study = Study(home / "stored.yaml", out=home / "run")
    unit = study.unit("whole")
    unit.result()
    unit.save_model(home / "run/models/whole.seed0")
    write_results(study, study.finished(unit))
    with patch.object(TrainedStage, "save", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        study.unit("unfinished").captioner()
    shutil.rmtree(home / "vcap-cache/locks")
    shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", home)
