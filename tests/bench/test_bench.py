"""The benchmarks at toy sizes: each must run both paths and find that they agree."""

import json
import os
import subprocess
import sys

import pytest
import tiny
import torch
from tiny import stories

from vcap_lib.bench import networks, steps, workloads
from vcap_lib.bench.workloads import widen


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(networks, "WIDTH", 16)
    monkeypatch.setattr(workloads, "THESIS_STREAMS", {"motion": 6, "objects": 5})
    monkeypatch.setattr(networks, "_VIDEOS", 2)
    texts = {f"v{at}": [text for text, _ in events] for at, events in enumerate(stories(40))}
    files = {
        "activitynet/train.json": json.dumps(
            {name: {"timestamps": [[0, 1]] * len(each), "sentences": each} for name, each in texts.items()}
        ),
        "activitynet/class_scores.json": json.dumps({name: {each[0].split()[1]: 1} for name, each in texts.items()}),
        "msrvtt-text/train_captions.tsv": "".join(f"{name}\t{text}\n" for name in texts for text in texts[name]),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    return tmp_path


def test_the_command_prints_a_ratio_for_each_name(vcap, data):
    names = ["inference", "train-generator", "train-s2vt", "train-transformer", "sample-transformer", "wmd"]
    status, out, _ = vcap("bench", *names, "--data", data, "--json")
    report = json.loads(out)
    assert status == 0 and list(report) == names
    assert all(each["agree"] and each["ratio"] == each["ours"] / each["baseline"] for each in report.values())


def test_a_network_s_line_runs_on_a_node_that_only_trains(data):
    program = """
import sys
sys.modules.update(dict.fromkeys(["av", "spacy", "en_core_web_lg", "gensim", "faiss", "ot", "timm"]))
from vcap_lib.bench import measure, networks
from vcap_lib.cli import main
measure.matrix_rate, networks.WIDTH = lambda device: 1.0, 8
main()
"""
    command = [sys.executable, "-c", program, "bench", "train-s2vt", "--data", data]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": ""})
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("train-s2vt")


@pytest.mark.parametrize("kind", ["attention", "transformer"])
def test_a_widened_network_gives_the_narrow_one_s_logits(kind):
    batch = tiny.batch(examples := tiny.examples())
    narrow, wide = (tiny.captioner(examples, kind, width) for width in (8, 32))
    widen(narrow, wide)
    logits = [each.output(each.read(batch.inputs, batch.sentences, batch.previous)) for each in (narrow, wide)]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)


def test_extraction_stores_what_the_backbone_alone_gives(tmp_path):
    assert steps.extraction(tmp_path, "untrained/test_vit", videos=1).agree


def test_seeking_finds_the_frames_that_decoding_all_does(tmp_path):
    assert steps.frames(tmp_path, 25, 64, 48).agree


def test_search_says_that_its_vectors_are_generated_and_reports_its_recall(tmp_path):
    found = steps.search(tmp_path, size=20_000, queries=50)
    assert "generated" in found.work and found.details["recall"] > 0.8


def test_a_missing_data_folder_is_named(vcap, tmp_path):
    status, _, err = vcap("bench", "wmd", "--data", tmp_path)
    assert status == 2 and "activitynet/train.json" in err
