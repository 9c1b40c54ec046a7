"""Write an example of what functions, adapters and ratings store: python make_captioners.py captioners-N.zip

As with make_example.py, an example is never made again.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml

from vcap_lib.base.files import write_json
from vcap_lib.data.predictions import as_submission
from vcap_lib.report.rating import Key, write_rating_page
from vcap_lib.study import Study

OWN = """def describe(event):
    return [f"a picture {event.pictures(1)[0].width} wide"]
"""
STUDY = {
    "notice": "Generated data",
    "data": {
        "demo": {"videos": 8, "stills": 10},
        "videos": "videos",
        **{split: {"files": [f"{split}.json"]} for split in ("train", "val", "test")},
    },
    "streams": {"appearance": {"backbone": "untrained/test_resnet", "size": 32, "fps": 1}},
    "vlm": {"model": "pocket_model", "max_tokens": 6},
    "variants": {
        "function": {"captioner": "own.py:describe", "selector": "greedy", "also": []},
        "adapter": {"extends": "vlm", "vlm": {"lora": {"epochs": 3, "rank": 2, "learning_rate": 0.05}}},
    },
}

target = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    home = Path(scratch)
    os.environ["VCAP_CACHE"] = str(home / "vcap-cache")
    shutil.copytree(Path(__file__).resolve().parents[2] / "notebooks/pocket_model", "pocket_model")
    Path("own.py").write_text(OWN)
    Path("stored.yaml").write_text(yaml.safe_dump(STUDY))
    study = Study(home / "stored.yaml", out=home / "run")
    for name in STUDY["variants"]:
        unit = study.unit(name)
        write_json(Path(f"{name}.json"), as_submission(unit.predictions()))
        unit.save_model(home / "run/models" / name)
    # An adapter names its model's folder in full, and the example must open anywhere.
    description = home / "run/models/adapter/model.json"
    description.write_text(description.read_text().replace(f"{home}/", ""))
    videos = unit.file(unit.videos("val")[0]).parent
    _, key_file = write_rating_page(Path("function.json"), Path("adapter.json"), videos, Path("ask"), 9, 0)
    key = Key.read(key_file)
    answers = {name: "second" if first == "A" else "first" for name, first in key.first.items()}
    sheet = {"format": 1, "saved": "2026-01-01T00:00:00Z", "rater": "generated", "name": "", "answers": answers}
    write_json(Path("answers.json"), sheet | {"comparison": key.comparison})
    for folder in ("vcap-cache/locks", "run/tensorboard", "ask", "__pycache__"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.make_archive(str(target.with_suffix("")), "zip", home)
