"""The code blocks of the README and the manual, and the links that lead into them.

A new block is run as it stands, in a folder of tiny files under the names that the manual uses. One that cannot be
run there fails until the folder has its files, or a table below says why it is only parsed.
"""

import json
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers
import typer
import yaml
from bs4 import BeautifulSoup
from chat_server import serving
from PIL import Image
from tiny import BACKBONE, write_study, write_video
from tiny_vlm import write_vlm

from vcap_lib.base.slurm import SlurmOptions
from vcap_lib.cli import app
from vcap_lib.data.annotations import read_videos
from vcap_lib.study import CaptionBank, Study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/api.md"})]  # that one lists signatures
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

ONLY_PARSED = {
    r"^vcap (run|check)( (?!\S+\.yaml)|$)": "a built-in study takes minutes, or needs its data",
    r"^vcap bench": "it takes minutes, and needs real data",
    r"--slurm": "it needs a cluster",
    r"--jobs": "each process imports torch anew",
    r"--metric (facts|Grounded)": "it downloads a model",
}
NOT_VCAP = {
    r"^\./run_all\.sh --(test|lab)$": "it builds the environment",
    r"^(pip install|python -m spacy download|hf download) ": "it needs the network",
    r"^papermill notebooks/": "it needs the demo",
    r"^python scripts/": "the scripts have their own tests",
}


def blocks(language):
    texts = {page.stem: page.read_text("utf-8") for page in PAGES}
    return [
        pytest.param(block[2], id=f"{page}-{len(text[: block.start()].splitlines()) + 1}")
        for page, text in texts.items()
        for block in FENCE.finditer(text)
        if block[1] == language
    ]


def block_with(language, words):
    (found,) = [block.values[0] for block in blocks(language) if words in block.values[0]]
    return found


def command_of(line):
    """The words of a line, without variables, and with each way of starting vcap spelt as `vcap`."""
    command = shlex.join(shlex.split(line, comments=True))
    command = re.sub(r"^('?[A-Z_]+=\S+ )*(\.venv/bin/)?", "", command)
    command = re.sub(r"^python -m torch\.distributed\.run .* -m vcap_lib", "vcap", command)
    return shlex.split(re.sub(r"^\./run_all\.sh(?! --(test|lab))", "vcap run", command))


def write_files(folder):
    """Every video is the same clip, and every system has its own one sentence."""
    settings = yaml.safe_load(write_study(folder, (8, 3, 3)).read_text())
    settings["data"]["videos"] = "videos"
    settings["streams"] = {"appearance": {"backbone": BACKBONE, "size": 32}}
    settings["vlm"] = {"model": str(folder / "vlm"), "max_tokens": 4}
    settings["variants"] = {"transformer": {"selector": "greedy"}}
    (folder / "mine.yaml").write_text(yaml.safe_dump(settings | {"run": ["advinf"], "also": []}))
    write_vlm(folder / "vlm")
    clip = write_video(folder / "holiday.mp4", [(200, 40, 40)] * 12, rate=2, codec="h264")
    truth = {split: json.loads((folder / f"{split}.json").read_text()) for split in ("train", "val", "test")}
    for name in ("videos", "clips", "corpus", "data/msvd-80/videos"):
        (folder / name).mkdir(parents=True)
        for video in [*truth["test"], *([*truth["train"], *truth["val"]] if name == "videos" else [])]:
            shutil.copy(clip, folder / name / f"{video}.mp4")
    for name in ("val_1.json", "val_2.json", "captions.json"):
        shutil.copy(folder / "test.json", folder / name)
    clips = {"duration": 6, "timestamps": [[0, 6]], "sentences": ["A dog runs."]}  # for the sentence protocol
    (folder / "test.json").write_text(json.dumps(dict.fromkeys(truth["test"], clips)))
    for number, name in enumerate(["mine", "mine0", "mine1", "base.seed0", "base.seed1", "a", "b", "their_captions"]):
        (folder / f"{name}.json").write_text(json.dumps(dict.fromkeys(truth["test"], "a dog" + " runs" * number)))
    (folder / "ae_test_ids.txt").write_text("\n".join(truth["test"]))
    log = [{"doc": {"videoID": video}, "filtered_resps": ["a dog runs"]} for video in truth["test"]]
    (folder / "samples.jsonl").write_text("\n".join(map(json.dumps, log)))
    (folder / "data/msvd-80/captions.tsv").write_text("".join(f"{video}\ta dog runs\n" for video in truth["test"]))
    (folder / "prompts.yaml").write_text(block_with("yaml", "msvd-80"))
    (folder / "ideas.py").write_text("def describe(event):\n    return ['a dog runs']\n")
    (folder / "images").mkdir()
    Image.new("RGB", (32, 32), "red").save(folder / "images/red.png")
    (folder / "Flickr8k.token.txt").write_text("red.png#0\ta fire burns\n")


class Workspace:
    """The stand-in server, and the folder whose `runs/` holds the finished study `mine.yaml`."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server

    def local(self, text):
        """With the stand-in's address for any other, and this folder for the user's home."""
        return re.sub(r'^URL$|https?://[^\s"]+', self.server.url, text).replace("~/", f"{self.folder}/")


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_files(folder)
    with serving(lambda request: "A dog runs.") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCAP_CACHE", "")
        workspace = Workspace(folder, server)
        (folder / "prompts.yaml").write_text(workspace.local((folder / "prompts.yaml").read_text()))
        Study(folder / "mine.yaml", out=folder / "runs/mine").run()
        yield workspace


@pytest.fixture
def workspace(prepared, monkeypatch):
    """Tiny networks stand in for the default models."""
    monkeypatch.chdir(prepared.folder)
    monkeypatch.setattr("vcap_lib.captioning.model.SMOL_500M", str(prepared.folder / "vlm"))
    monkeypatch.setitem(CaptionBank.__init__.__kwdefaults__, "backbone", BACKBONE)
    return prepared


def answer_as_a_rater():
    page = json.loads(BeautifulSoup(Path("ask/index.html").read_text(), "html.parser").find(id="content").text)
    sheet = {"format": 1, "comparison": page["comparison"], "saved": "2025-01-01T10:00:00Z", "rater": "r", "name": ""}
    answers = {item["video"]: "first" for item in page["items"]}
    Path("answers-r.json").write_text(json.dumps(sheet | {"answers": answers}))
    return "answers-r.json"


def parse(name, arguments):
    """The command's own parser reads the options, and a study is opened with its settings and variants."""
    given = typer.main.get_command(app).commands[name].make_context(name, list(arguments)).params
    if given.get("slurm"):
        SlurmOptions.parse(given["slurm"])
    if "study" in given:
        study = Study(given["study"], settings=given["assignments"] or [])
        for variant in given.get("variant") or study.settings.run:
            study.unit(variant)


def require_files_and_flags(words):
    """Of a script or notebook of this repository."""
    if file := next((word for word in words if word.startswith(("scripts/", "notebooks/"))), None):
        source = (ROOT / file).read_text("utf-8")
        assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []


def test_every_block_is_of_a_kind_that_is_tested():
    kinds = {block[1] for page in PAGES for block in FENCE.finditer(page.read_text("utf-8"))}
    assert kinds == {"sh", "python", "yaml", "csv", "text"}  # the last are diagrams


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands(block, workspace, vcap):
    for words in filter(None, map(command_of, block.splitlines())):
        line = " ".join(words)
        if words[0] != "vcap":
            assert any(re.search(pattern, line) for pattern in NOT_VCAP), f"nothing tests `{line}`"
            require_files_and_flags(words)
            continue
        name, *arguments = map(workspace.local, words[1:])
        parse(name, arguments)
        if any(re.search(pattern, line) for pattern in ONLY_PARSED):
            continue
        if "--tally" in arguments:
            arguments = [answer_as_a_rater() if "*" in each else each for each in arguments]
        arguments += {"run": ["--no-notebooks"], "fetch": ["--dry-run"]}.get(name, [])
        status, _, errors = vcap(name, *arguments)
        assert status == 0, f"`{line}`: {errors}"


@pytest.mark.parametrize("block", blocks("python"))
def test_python(block, workspace):
    tokenizer = transformers.AutoTokenizer.from_pretrained("vlm")
    names = {
        "study": Study("mine.yaml"),
        "describe": describe,
        "tokenizer": tokenizer,
        "logits": torch.zeros(1, 3, len(tokenizer)),
        "targets": torch.tensor([[7, 8, -100]]),
    }
    exec(block.replace("pieces, 20,", "pieces, 3,"), names)  # the tiny tokenizer has fewer than 20 words


def describe(event):
    return ["a dog runs"]


def test_the_functions_that_blocks_only_define_work_in_a_study(workspace):
    mine = "\n\ndef my_model(pictures, context):\n    return [f'{len(pictures)} after {len(context)}']\n"
    Path("parts.py").write_text(block_with("python", "def describe") + block_with("python", "def propose") + mine)
    settings = {"captioner": "parts.py:describe", "proposer": "parts.py:propose", "protocol": "dense"}
    settings["proposers"] = {"options": {"seconds": 1}}
    study = Study({"extends": "mine.yaml", "variants": {"parts": settings}})
    first, second, *_ = study.unit("parts").predictions("val")["val0"]
    assert [(event.start, event.sentences) for event in (first, second)] == [(0, ("4 after 0",)), (1, ("4 after 1",))]


@pytest.mark.parametrize("block", blocks("yaml"))
def test_studies(block, workspace):
    """A block without data is a part of a study."""
    settings = yaml.safe_load(workspace.local(block))
    Path("block.yaml").write_text(
        yaml.safe_dump(settings if "data" in settings else {"extends": "mine.yaml"} | settings)
    )
    study = Study("block.yaml")
    for variant in [*study.settings.run, *settings.get("variants", ())]:
        study.unit(variant)


@pytest.mark.parametrize("block", blocks("csv"))
def test_tables(block, tmp_path):
    (tmp_path / "captions.csv").write_text(block)
    events = [event for video in read_videos(tmp_path / "captions.csv") for event in video.events]
    assert len(events) == len(block.splitlines()) - 1 and all(event.start < event.end < 3600 for event in events)


def prose(file):
    text = file.read_text("utf-8")
    if file.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return FENCE.sub("", text)


def resolves(file, anchor):
    if not file.exists() or not anchor:
        return file.exists()
    return anchor in anchors(file)


@cache
def anchors(file):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(file), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    repeats = [names[:at].count(name) for at, name in enumerate(names)]
    return [f"{name}-{count}" if count else name for name, count in zip(names, repeats, strict=True)]


def test_every_relative_link_resolves():
    patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb", "notebooks/*/*.md", "vcap_lib/**/*.md"]
    links = [
        (file, *link)
        for pattern in patterns
        for file in ROOT.glob(pattern)
        for link in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(file)))
    ]
    assert len(links) > 100
    assert [link for link in links if not resolves(link[0].parent / link[1] if link[1] else link[0], link[2])] == []


def test_every_page_that_code_or_a_message_names_exists():
    files = [*ROOT.glob("vcap_lib/**/*.py"), *ROOT.glob("vcap_lib/**/*.html"), *ROOT.glob("scripts/*.py")]
    texts = [file.read_text("utf-8") for file in [*files, *ROOT.glob("studies/*.yaml")]]
    named = {found for text in texts for found in re.findall(r"(docs/\w+\.md)#?([\w-]*)", text)}
    assert named and [(page, anchor) for page, anchor in named if not resolves(ROOT / page, anchor)] == []
