import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa
from tiny import write_video

from vcap_lib.data import Event
from vcap_lib.report.rating import plain
from vcap_lib.report.tally import agreement, preference


@pytest.fixture
def rate(tmp_path, vcap, monkeypatch):
    """Of 40 videos, the systems differ on 36 in their words, and on all in their capitals and full stops."""
    monkeypatch.chdir(tmp_path)
    clip = write_video(tmp_path / "videos/v0.mp4", [0, 100], codec="h264")
    for number in range(1, 40):
        shutil.copy(clip, clip.with_stem(f"v{number}"))
    (tmp_path / "oldsys.json").write_text(json.dumps({f"v{at}": "a cat sits" for at in range(40)}))
    said = {f"v{at}": "A cat sits." if at < 4 else "A dog runs." for at in range(40)}
    (tmp_path / "newsys.json").write_text(json.dumps(said))
    return lambda out, *more: vcap("rate", "oldsys.json", "newsys.json", "--videos", "videos", "--out", out, *more)


def content(folder):
    return json.loads(BeautifulSoup((folder / "index.html").read_text(), "html.parser").find(id="content").text)


def answers(file, folder, rater, likes="a dog runs", count=None, saved="2025-01-01T10:00:00Z"):
    page = content(folder)
    given = {item["video"]: ["first", "second"][item["captions"].index([likes])] for item in page["items"][:count]}
    sheet = {"format": 1, "comparison": page["comparison"], "saved": saved, "rater": rater, "name": ""}
    file.write_text(json.dumps(sheet | {"answers": given}))
    return file


def test_the_folder_stands_alone_and_gives_no_system_away(rate, tmp_path):
    rate(out := tmp_path / "ask")
    items = content(out)["items"]
    assert sorted(item["captions"] for item in items) == (
        [[["a cat sits"], ["a dog runs"]]] * 18 + [[["a dog runs"], ["a cat sits"]]] * 18
    )
    files = {file.relative_to(out).as_posix() for file in out.rglob("[!.]*.*")}
    assert files == {"index.html", *(item["screen"]["video"] for item in items)}
    assert not any(name in (out / "index.html").read_text() for name in ("oldsys", "newsys", "seed"))


@pytest.mark.parametrize(
    "style", [["The man's T-shirt, 2.5 m!", "He doesn’t go."], ["the man 's t shirt 2.5 m . he does n't go ."]]
)
def test_habits_of_writing_are_taken_out(style):
    assert plain([Event((each,)) for each in style]) == ["the man's t shirt 2.5 m", "he doesn't go"]


def test_the_seed_decides_the_sample_and_no_key_or_folder_is_written_over(rate, tmp_path):
    for out, seed in [("one", 1), ("one", 1), ("same", 1), ("other", 2)]:
        assert rate(out, "--count", 5, "--seed", seed)[0] == 0
    assert content(tmp_path / "one") == content(tmp_path / "same") != content(tmp_path / "other")
    key = (tmp_path / "one.vcap-key.json").read_text()
    assert (
        "key of another comparison" in rate("one", "--seed", 2)[2]
        and (tmp_path / "one.vcap-key.json").read_text() == key
    )
    assert "not an empty folder" in rate("videos")[2]


def test_the_tally_undoes_the_order_and_counts_each_rater_s_latest_file(rate, vcap, tmp_path):
    rate(out := tmp_path / "ask")
    files = [
        answers(tmp_path / "1.json", out, "r1"),
        answers(tmp_path / "1-early.json", out, "r1", "a cat sits", saved="2025-01-01T09:00:00Z"),
        answers(tmp_path / "2.json", out, "r2", count=10),
        answers(tmp_path / "3.json", out, "r3", count=0),
    ]
    status, text, warnings = vcap("rate", "--tally", *files, files[0])
    assert status == 0 and "B: newsys.json" in text and "for B: 100.0%" in text and "2 raters prefer B beyond" in text
    assert "    0    0   10    26" in text and "4 of 40 videos" in text
    assert "1-early.json: is left out" in warnings and "3.json: holds no answer" in warnings
    assert "Under 30 videos" in vcap("rate", "--tally", files[2])[1]
    assert "prefers A beyond" in vcap("rate", "--tally", files[1])[1]


def test_two_raters_who_each_prefer_b_are_said_to_even_if_one_does_so_more(rate, vcap, tmp_path):
    rate(out := tmp_path / "ask")
    files = [answers(tmp_path / f"{rater}.json", out, rater) for rater in ("keen", "mild")]
    against = answers(tmp_path / "against.json", out, "against", "a cat sits")
    mild = json.loads(files[1].read_text())
    mild["answers"] |= dict(list(json.loads(against.read_text())["answers"].items())[:10])
    files[1].write_text(json.dumps(mild))
    text = vcap("rate", "--tally", *files)[1]
    lows = [float(low) for low in re.findall(r"([\d.]+)% to", text)]
    assert "for B: 86.1%" in text and "The 2 raters prefer B beyond" in text and lows[0] > 50 > lows[1]
    assert "differ: 1 for A and 1 for B" in vcap("rate", "--tally", files[0], against)[1]


def test_an_edited_page_stays_and_captions_are_read_in_the_given_encoding(rate, tmp_path):
    (tmp_path / "oldsys.json").write_bytes('{"v0": "kadın ışığı"}'.encode("cp1254"))
    assert rate("ask", "--encoding", "cp1254")[0] == 0
    assert ["kadın ışığı"] in content(tmp_path / "ask")["items"][0]["captions"]
    (tmp_path / "ask/index.html").write_text("translated")
    assert rate("ask", "--encoding", "cp1254")[0] == 2 and (tmp_path / "ask/index.html").read_text() == "translated"


def test_the_tally_refuses_what_does_not_belong_together(rate, vcap, tmp_path):
    for seed, name in enumerate(["one", "two"]):
        rate(f"far/{name}", "--count", 5, "--seed", seed)
        answers(tmp_path / f"{name}.json", tmp_path / "far" / name, name)
    assert vcap("rate", "--tally", "one.json", "--key", "far/one.vcap-key.json")[0] == 0
    for arguments, message in [
        (["one.json"], "Give --key"),
        (["one.json", "two.json"], "different comparisons"),
        (["one.json", "--key", "far/two.vcap-key.json"], "key of another comparison"),
        (["oldsys.json"], "oldsys.json: not a rater's answers"),
    ]:
        status, _, error = vcap("rate", "--tally", *arguments)
        assert status == 2 and message in error


def test_kappa_is_fleiss_s_where_everybody_answers_everything():
    chance = np.random.default_rng(0)
    votes = np.clip(chance.integers(0, 3, (40, 1)) + chance.integers(-1, 2, (40, 4)), 0, 2) / 2
    assert agreement(pd.DataFrame(votes))[1] == pytest.approx(fleiss_kappa(aggregate_raters(votes)[0]))


@pytest.mark.parametrize(("between_videos", "between_raters", "widest"), [(2, 0, 0.3), (0, 1, 0.7)])
def test_the_interval_holds_when_videos_or_raters_differ(between_videos, between_raters, widest):
    normal, held, widths = np.random.default_rng(0).standard_normal, [], []
    for _ in range(150):
        liking = between_videos * normal((40, 1)) + between_raters * normal(5) + normal((40, 5))
        share = preference(pd.DataFrame(liking > 0, dtype=float))
        held.append(share.low < 0.5 < share.high)
        widths.append(share.high - share.low)
    assert np.mean(held) > 0.9 and np.median(widths) < widest
