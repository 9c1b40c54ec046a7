"""The pages as Chromium shows them from disk, with the network off."""

import json
import os
import shutil
from pathlib import Path

import pytest
from tiny import write_video

from vcap_lib.captioning import render
from vcap_lib.data import Event, Video
from vcap_lib.data.demo import DemoSettings, render_demo
from vcap_lib.evaluation import read_references, score
from vcap_lib.features.frames import open_picture
from vcap_lib.report.chapters import write_chapter_pages
from vcap_lib.report.videos import write_comparison_page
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
        sides.append((Path(f"{name}.json"), said, score(said, references, "paragraph", meteor=False)))
    write_comparison_page(folder / "a #1/page.html", references, *sides, videos)
    return (folder / "a #1/page.html").as_uri(), [result for *_, result in sides]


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
