"""The pages as Chromium shows them from disk, with the network off."""

import csv
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from tiny import write_video

from vcap_lib.captioning import render
from vcap_lib.data import Event, Video
from vcap_lib.data.demo import DemoSettings, render_demo
from vcap_lib.evaluation import read_references, score
from vcap_lib.evaluation.facts import Facts
from vcap_lib.features.frames import open_picture
from vcap_lib.report.chapters import write_chapter_pages
from vcap_lib.report.index import write_index
from vcap_lib.report.media import find_files
from vcap_lib.report.rows import Row, StudyInfo
from vcap_lib.report.videos import write_comparison_page, write_videos_page
from vcap_lib.study.loading import packaged

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
MARKUP = """</script><!-- <img src=x onerror="document.title='run'"> & 'so' {{ on }}"""
ODD_NAME = "50% #1 'a'"


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        # Chromium refuses its sandbox to root, and keeps it for everybody else.
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield page
    assert faults == []


def shade(page):
    """Of the first player's picture on the screen, once it is decoded and at rest."""
    page.wait_for_function("v = document.querySelector('video'), v.readyState >= 2 && !v.seeking && v.paused")
    image = open_picture(page.locator("video").first.screenshot(), "screen").convert("L")
    return image.getpixel((image.width // 2, 4))


def compared(folder, references, a, b, videos=None):
    sides = []
    for name, texts in (("old", a), ("new", b)):
        said = {video: [Event((text,))] for video, text in texts.items()}
        sides.append([(Path(f"{name}.json"), said, score(said, references, "paragraph", meteor=False))])
    files = find_files(a, videos) if videos else {}
    write_comparison_page(folder / "a #1/page.html", references, *sides, files)
    return (folder / "a #1/page.html").as_uri(), [result for ((*_, result),) in sides]


def test_unsupported_and_missed_statements_are_marked_and_sorted_by(page, tmp_path):
    facts = Facts()
    facts.judge = SimpleNamespace(support=lambda questions: [0.2] * len(questions))  # only equal statements pass
    truth = {"a": "a dog runs", "b": "a dog runs. a cat sits. <b>rain</b> falls", "c": "a dog runs fast"}
    said = {"a": "a dog runs", "b": "a dog runs", "c": "a dog runs fast. a dog runs. <i>it</i> flies."}
    references = [Video(name, (Event((text,)),)) for name, text in truth.items()]
    predictions = {name: [Event((text,))] for name, text in said.items()}
    result = score(predictions, references, "paragraph", meteor=False, metrics=[facts])
    write_videos_page(tmp_path / "page.html", references, {"mine": (predictions, result)}, {}, title="Facts")
    page.goto((tmp_path / "page.html").as_uri())
    first = page.locator("article").first
    page.select_option("#order", "unsupported")
    assert first.locator(".caption").text_content() == said["c"]
    assert first.locator(".unsupported").all_inner_texts() == ["a dog runs", "<i>it</i> flies"]
    page.select_option("#order", "missed")
    assert first.locator(".missed li").all_inner_texts() == ["a cat sits", "<b>rain</b> falls"]
    assert first.locator(".unsupported").count() == 0


def test_a_demo_video_is_decoded(page, tmp_path):
    render_demo(tmp_path, DemoSettings(videos=8, stills=10))
    references = read_references([tmp_path / "test.json"])
    said = {video.id: "a shape" for video in references}
    page.goto(compared(tmp_path, references, said, said, tmp_path / "videos")[0])
    page.locator("button.time").first.click()
    page.wait_for_function("document.querySelector('video').getVideoPlaybackQuality().totalVideoFrames > 1")
    assert page.evaluate("document.querySelector('video').videoWidth") == 96


@pytest.mark.parametrize(("suffix", "codec"), [("avi", "mpeg4"), ("mp4", "h264")])
def test_a_video_opens_at_its_first_event_and_plays_another_to_its_end(page, tmp_path, suffix, codec):
    write_video(tmp_path / f"videos/{ODD_NAME}.{suffix}", [0] * 4 + [100] * 4 + [200] * 8 + [0] * 4, codec=codec)
    references = [Video(ODD_NAME, (Event(("grey",), 1.2, 2), Event(("white",), 2.1, 2.4)), 5)]
    page.goto(compared(tmp_path, references, {ODD_NAME: "a"}, {ODD_NAME: "b"}, tmp_path / "videos")[0])
    assert shade(page) == pytest.approx(100, abs=12)
    page.locator("button.time").last.click()
    page.wait_for_function("v = document.querySelector('video'), v.paused && v.currentTime > 2.3")
    assert shade(page) == pytest.approx(200, abs=12)


def test_a_system_s_worst_video_is_found_among_many_and_text_stays_text(page, tmp_path):
    truth = {f"v{at}": f"a {'wo' * (at != 7)}man holds {'b' * (at + 1)} up high" for at in range(70)}
    references = [Video(name, (Event((text,)),)) for name, text in truth.items()]
    address, (old, _) = compared(tmp_path, references, truth | {"v41": "nothing"}, truth | {"v66": MARKUP})
    page.goto(address)
    ids, first = page.locator("h2 b"), page.locator("article").first
    assert ids.first.inner_text() == "v66" and first.locator(".chosen .caption").text_content() == MARKUP
    assert page.title() == "old and new" and page.locator("img, video").count() == 0
    expected = old.per_video().set_index("video").loc["v66", "CIDEr-D"]
    assert first.locator(".score").all_inner_texts() == ["0.00", f"{expected:.2f}"]
    page.select_option("#order", "gain")
    assert ids.first.inner_text() == "v41"
    for _ in range(2):
        page.locator(".next").first.click()
    assert ids.count() == 10 and ids.last.inner_text() == "v66"
    page.select_option("#system", "A: old")
    page.select_option("#order", "lowest")
    assert ids.first.inner_text() == "v41"
    for words, found in [("Man", ["v7"]), ("noth* woman", ["v41"]), ("v69", ["v69"]), ("([", [])]:
        page.fill("#search", words)
        assert ids.all_inner_texts() == found


def test_the_systems_swap_a_fall_in_repetition_is_a_gain_and_the_address_keeps_it_all(page, tmp_path):
    truth = {f"video{at}": "a man holds it up" for at in range(10, 80)} | {"video7": "a video of a dog"}
    references = [Video(name, (Event((text,)),)) for name, text in truth.items()]
    repeating = "a man holds it " * 3
    address, _ = compared(tmp_path, references, truth | {"video20": repeating}, truth | {"video30": repeating})
    page.goto(address)
    ids = page.locator("h2 b")
    page.select_option("#metric", "RE-4")
    page.select_option("#order", "gain")
    assert ids.first.inner_text() == "video20" and "gain +0." in page.locator("h2").first.inner_text()
    page.select_option("#other", "B: new")
    assert page.input_value("#system") == "A: old" and ids.first.inner_text() == "video30"
    page.click(".next")
    second_page = ids.all_inner_texts()
    page.reload()
    assert ids.all_inner_texts() == second_page and page.input_value("#metric") == "RE-4"
    for words, found in [("video", ["video7"]), ("Video21", ["video21"])]:
        page.fill("#search", words)
        assert ids.all_inner_texts() == found
    page.goto(f"{address}#system=gone&metric=gone&page=99")
    page.wait_for_function("document.querySelectorAll('article').length === 11")
    assert (page.input_value("#system"), page.input_value("#other")) == ("B: new", "A: old")


def test_the_export_holds_every_video_that_matches_and_no_formula(page, tmp_path):
    truth = {f"v{at}": "a dog runs" if at < 40 else "a cat sits" for at in range(50)}
    references = [Video(name, (Event((text,)),)) for name, text in truth.items()]
    page.goto(compared(tmp_path, references, truth, truth | {"v5": '=1+1, "so"'})[0] + "#search=dog")
    with page.expect_download() as saving:
        page.click("#export")
    with saving.value.path().open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 40 and rows[0]["video"] == "v5" and rows[0]["B: new: caption"] == """'=1+1, "so\""""
    assert float(rows[0]["gain"]) == -float(rows[0]["A: old: CIDEr-D"]) < 0


def test_on_a_phone_a_row_of_the_report_leads_to_its_worst_videos_and_the_bars_stay_in_view(page, tmp_path):
    videos = [Video(f"v{at}", (Event((f"a dog runs {'b' * (at + 1)}",)),)) for at in range(12)]
    rows = []
    for worst, (name, seed) in enumerate([("base", 0), ("base", 1), ("x@a=1,b=2+beam", 0), ("other", 0)]):
        said = {video.id: list(video.events) for video in videos} | {f"v{worst}": [Event((MARKUP,))]}
        result = score(said, videos, "paragraph", meteor=False)
        result.scores["METEOR"] = 0
        facts = {"selector": "", "split": "test", "protocol": "paragraph", "listed_videos": 12, "baseline": "base"}
        rows.append(
            Row(name=name, variant=name, seed=seed, result=result, predictions=said.copy, videos=videos.copy, **facts)
        )
    write_index(tmp_path, StudyInfo(name="s", protocol="paragraph", descriptions={"base": MARKUP}), rows, version="1")
    page.set_viewport_size({"width": 390, "height": 700})

    def fits_and_keeps(bar):
        page.evaluate("scrollTo(0, 600)")
        return (
            page.evaluate("document.documentElement.scrollWidth") == 390 and page.locator(bar).bounding_box()["y"] == 0
        )

    page.goto((tmp_path / "index.html").as_uri())
    assert fits_and_keeps("nav") and page.locator("img").count() == 0
    page.locator(".scores").get_by_text("x@a=1,b=2+beam").click()
    first = page.locator("article").first
    assert first.locator("h2 b").inner_text() == "v2"
    assert first.locator(".system small").all_inner_texts() == ["x@a=1,b=2+beam", "base, seed 0"]
    assert fits_and_keeps("header")
    page.select_option("#system", "base, seed 1")
    page.check("#every")
    assert first.locator("h2 b").inner_text() == "v1" and first.locator(".system").count() == 4


def test_a_rater_s_answers_survive_a_reload_and_are_saved_and_tallied(page, tmp_path, vcap):
    for name in (names := [ODD_NAME, "b", "c"]):
        write_video(tmp_path / f"videos/{name}.avi", [100])
    for system, text in (("a", "A cat sits."), ("b", "a <b>dog runs")):
        (tmp_path / f"{system}.json").write_text(json.dumps(dict.fromkeys(names, text)))
    vcap("rate", tmp_path / "a.json", tmp_path / "b.json", "--videos", tmp_path / "videos", "--out", tmp_path / "ask")
    shutil.rmtree(tmp_path / "videos")
    page.goto(((tmp_path / "ask").rename(tmp_path / "sent") / "index.html").as_uri())
    assert shade(page) == pytest.approx(100, abs=12)
    page.locator("#name").press_sequentially("rater 1")
    page.get_by_text("a <b>dog runs").click()
    page.wait_for_timeout(600)
    page.keyboard.press("3")
    page.reload()
    assert page.inner_text("#count") == "Video 3 of 3; 2 answered" and page.is_hidden("#done")
    page.get_by_text("a <b>dog runs").click()
    with page.expect_download() as saving:
        page.click("#save")
    saving.value.save_as(tmp_path / "answers.json")
    assert page.is_visible("#done")
    assert "    0    1    2     0   rater 1" in vcap("rate", "--tally", tmp_path / "answers.json")[1]


def test_no_slip_of_the_hand_answers_for_a_video_that_was_not_seen(page, tmp_path, vcap):
    for name in (names := "abcdefg"):
        write_video(tmp_path / f"videos/{name}.avi", [100] * 30, rate=1)
    for system, text in (("a", "a cat sits"), ("b", "a dog runs")):
        (tmp_path / f"{system}.json").write_text(json.dumps(dict.fromkeys(names, text)))
    vcap("rate", tmp_path / "a.json", tmp_path / "b.json", "--videos", tmp_path / "videos", "--out", tmp_path / "ask")
    page.goto((tmp_path / "ask/index.html").as_uri())

    def answered():
        page.wait_for_timeout(700)
        return int(page.inner_text("#count").split()[-2])

    page.click("#first")
    assert answered() == 1
    page.wait_for_function("!document.querySelector('video').paused")
    page.keyboard.press("Space")
    assert answered() == 1 and page.evaluate("document.querySelector('video').paused")
    page.keyboard.type("22")
    assert answered() == 2
    page.dblclick("#second")
    assert answered() == 3
    page.focus("#same")
    for key, count in (("Enter", 4), ("1", 5)):
        for _ in range(2):  # the second is a held key's repeat
            page.keyboard.down(key)
            assert answered() == count
        page.keyboard.up(key)


@pytest.mark.parametrize("has_a_folder", [True, False])
def test_the_player_shows_the_sentence_on_the_picture_and_keeps_it_in_view(page, tmp_path, has_a_folder):
    file = write_video(tmp_path / f"{ODD_NAME}.avi", range(0, 240, 8), rate=1)
    video = Video("clip", tuple(Event((f"{at} {MARKUP}",), at, at + 1) for at in range(30)), 30)
    text = render({file: video}, "html", tmp_path if has_a_folder else None)
    assert has_a_folder or list(tmp_path.iterdir()) == [file]
    (tmp_path / "player.html").write_text(text, encoding="utf-8")
    page.goto((tmp_path / "player.html").as_uri())
    page.locator(".timeline button").nth(25).click()
    assert shade(page) == pytest.approx(200, abs=12)
    cues = "[...document.querySelector('video').textTracks[0].activeCues].map(cue => cue.getCueAsHTML().textContent)"
    assert page.evaluate(cues) == [f"25 {MARKUP}"]
    around, now = (page.locator(each).bounding_box() for each in (".events", ".events .now"))
    assert around["y"] <= now["y"] <= around["y"] + around["height"] - now["height"]


def test_on_a_phone_the_chapters_fit_scroll_their_code_and_typeset_their_equations(page, tmp_path):
    write_chapter_pages(folder := shutil.copytree(packaged("notebooks"), tmp_path / "notebooks"))
    page.set_viewport_size({"width": 360, "height": 700})
    for file in sorted(folder.glob("*.ipynb")):
        page.goto(file.with_suffix(".html").as_uri())
        assert page.locator(".prose details[open]").count() == 0
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, file.name
        assert page.evaluate("[...document.querySelectorAll('.code pre')].some(e => (e.scrollLeft = 9, e.scrollLeft))")
        prose = "".join(page.locator(".prose").all_text_contents())
        assert "$$" not in prose and "\\" not in "".join(page.locator("math").all_text_contents()), file.name
