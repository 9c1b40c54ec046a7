import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

OPTIONS = "--references", "true.json", "--protocol", "paragraph"
METRIC = "--metric", f"{Path(__file__).parents[2] / 'docs/examples/metrics.py'}:Unsupported"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """B says the true sentence, and seed n of A adds n + 4 words to it."""
    monkeypatch.chdir(tmp_path)
    true = {f"={at}": f"a dog of {'x' * (at + 1)} runs" for at in range(30)}
    longer = {f"a{seed}": {name: text + " so" * (seed + 4) for name, text in true.items()} for seed in range(3)}
    for name, texts in {"true": true, "b": true, **longer}.items():
        Path(f"{name}.json").write_text(json.dumps(texts))
    Path("ids.txt").write_text("\n".join(list(true)[:29]))


def test_several_files_are_seeds(vcap):
    listed, matched = (
        vcap("compare", a, "b.json", *OPTIONS, "--json")[1] for a in ("a0.json,a1.json,a2.json", "a?.json")
    )
    report = json.loads(listed)
    assert listed == matched and report["seeds"] == [3, 1] and report["a"]["scores"]["Length"] == 10
    assert report["intervals"]["Length"] == approx([-5 - 4.3027 / 3**0.5, -5 + 4.3027 / 3**0.5], abs=1e-3)
    assert report["p_values"]["Length"] < report["p_holm"]["Length"] < 0.05 and report["beyond_chance"]["Length"]


def test_a_gain_is_marked_and_its_length_is_named_in_print_and_in_latex(vcap):
    status, out, _ = vcap("compare", "a0.json", "b.json", *OPTIONS, *METRIC, "--latex", "gain.tex")
    assert status == 0 and "*" in next(line for line in out.splitlines() if line.startswith("CIDEr-D "))
    latex = Path("gain.tex").read_text()
    assert all("5.0 words a sentence against A's 9.0" in text and "penalty explains +" in text for text in (out, latex))
    assert r"\label{tab:gain}" in latex and r"Unsupported & 44.44 & \textbf{0.00} & $-$44.44" in latex


def test_nothing_is_marked_on_29_videos(vcap):
    status, out, _ = vcap("compare", "a0.json", "b.json", *OPTIONS, "--ids", "ids.txt")
    assert status == 0 and "*" not in out and "fewer than 30 videos" in out


def test_each_video_s_scores_are_written(vcap):
    _, out, _ = vcap("score", "a0.json", *OPTIONS, *METRIC, "--per-video", "each.csv", "--json")
    table, scores = pd.read_csv("each.csv"), json.loads(out)["scores"]
    assert table["video"][0] == "'=0" and len(table) == 30
    assert [table[name].mean() for name in ("CIDEr-D", "Unsupported")] == approx([scores["CIDEr-D"], 400 / 9], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "c*.json", "b.json"], "c*.json: no such file"),
        (["score", "b.json", "--per-video", "b.json"], "one of the inputs"),
        (["score", "b.json", "--metric", "sbert"], "unknown metric"),
    ],
)
def test_bad_input_is_refused(vcap, arguments, words):
    status, _, error = vcap(*arguments, *OPTIONS)
    assert status == 2 and words in error
