"""Write an example of what a run stores, from generated files: python make_example.py files-N.zip

It uses only the command, so it runs with any release. An example is never made again. When a format changes, a new one
is added, and the old ones must still open.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}
OWN = """def describe(event, ending):
    return [f"{event.retrieved[0]} {ending}"]


def halved(tokens):
    return tokens.cross_entropy / 2
"""
TRAINING = {"width": 4, "epochs": 2, "batch_size": 2, "learning_rate": 0.05, "choose_by": "cross-entropy"}
VARIANTS = {
    "phrases": {"extends": "attention-k1", "selector": "similarity"},
    "control": {"extends": "s2vt-control", "loss": {"clusters": 2}},
    "plain": {"extends": "transformer", "loss": {"name": "own.py:halved"}},
    "tuned": {"extends": "plain", "init_from": "plain", "objective": {"name": "self-critical"}},
    "borrowed": {"extends": "retrieval"},
    "function": {"captioner": "own.py:describe", "options": {"ending": "today"}},
}
STUDY = {
    "notice": "Generated data",
    "protocol": "paragraph",
    "data": {"annotations": "captions.json", "videos": "videos"},
    "streams": {"appearance": {"backbone": "untrained/test_resnet", "size": 32}, "stored": {"file": "features"}},
    "banks": [{"captions": "stills.txt", "images": "stills"}],
    "text": {"vectors": "vectors.txt"},
    "generator": TRAINING,
    "s2vt": TRAINING,
    "transformer": TRAINING | {"heads": 1, "layers": 1},
    "discriminators": {"width": 4, "epochs": 1},
    "decoding": {"samples": 3},
    "selector": "greedy",
    "also": [],
    "baseline": "phrases",
    "variants": VARIANTS,
    "run": list(VARIANTS),
}


def write_inputs():
    """One caption is longer than any network's default `max_words`."""
    captions = {}
    for folder in ("features", "stills"):
        Path(folder).mkdir()
    for number in range(9):
        colour = list(COLOURS)[number % 3]
        sentence = f"a {colour} square moves" + (" far" * 30 if number in (2, 5, 8) else "")
        captions[f"v{number}"] = {"duration": 1, "timestamps": [[0, 1]], "sentences": [sentence]}
        Path(f"videos/v{number}").mkdir(parents=True)
        Image.new("RGB", (8, 8 + number), COLOURS[colour]).save(f"videos/v{number}/1.png")
        np.save(f"features/v{number}.npy", np.eye(3)[[number % 3] * 2])
    for colour, value in COLOURS.items():
        Image.new("RGB", (8, 8), value).save(f"stills/{colour}.png")
    Path("captions.json").write_text(json.dumps(captions))
    Path("stills.txt").write_text("".join(f"{colour}.png#0\ta {colour} square\n" for colour in COLOURS))
    words = [*COLOURS, "a", "square", "moves", "far"]
    Path("vectors.txt").write_text("".join(f"{word} {at} {at % 3} 1\n" for at, word in enumerate(words)))
    Path("own.py").write_text(OWN)
    Path("stored.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False))


target = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    write_inputs()
    command = [sys.executable, "-m", "vcap_lib", "run", "stored.yaml", "--no-notebooks", "--out", "run"]
    subprocess.run(command, check=True, env=os.environ | {"VCAP_CACHE": "vcap-cache"})
    for folder in ("vcap-cache/locks", "run/tensorboard", "run/figures", "run/vcap-media", "run/models"):
        shutil.rmtree(folder, ignore_errors=True)
    Path("run/versions.json").unlink()
    shutil.make_archive(str(target.with_suffix("")), "zip")
