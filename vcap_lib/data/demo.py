"""The generated demo data: videos of one shape doing several things, and a bank of captioned stills.

Colour, shape and actions are drawn at random for each video, so only its pixels tell what it shows.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw
from pydantic import Field

from vcap_lib.base.files import write_json, write_text
from vcap_lib.base.progress import progress
from vcap_lib.base.settings import Settings

SIDE = 96
FRAME_RATE = 8
EVENT_SECONDS = 2
COLOURS = {
    "red": (220, 40, 40),
    "green": (30, 160, 60),
    "blue": (40, 80, 230),
    "yellow": (240, 205, 20),
    "black": (20, 20, 20),
}
SHAPES = {"circle": ["circle", "ball"], "square": ["square", "box"], "triangle": ["triangle", "wedge"]}
ACTIONS = {
    "slide": ["slides across the screen", "slides to the side", "glides across the floor"],
    "fall": ["falls to the ground", "falls from the top", "drops down to the floor"],
    "grow": ["grows in size", "grows larger and larger", "swells in the middle"],
    "meet": ["meets a {} dot", "meets a small {} dot", "bumps into a {} dot"],
}
STILL_ACTIONS = {
    "slide": ["sliding across a floor", "gliding to the side"],
    "fall": ["falling to the ground", "dropping from the sky"],
    "grow": ["growing in size", "swelling inside a halo"],
    "meet": ["meeting a {} dot", "approaching a {} dot"],
}


class DemoSettings(Settings):
    videos: int = Field(default=240, ge=8)
    stills: int = Field(default=300, ge=10)
    seed: int = 0


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    action: str
    other_colour: str
    offset: float
    shade: int


def render_demo(folder: Path, settings: DemoSettings) -> None:
    """Write annotations in ActivityNet's layout, MP4 videos, and a bank in Flickr's layout."""
    chance = random.Random(settings.seed)
    (folder / "videos").mkdir(exist_ok=True)
    (folder / "stills").mkdir(exist_ok=True)
    first, second, labels = {}, {}, {}
    for number in progress(range(settings.videos), "rendering"):
        name = f"generated{number:04d}"
        scenes = _scenes(chance, chance.randint(2, 4))
        _write_video(folder / "videos" / f"{name}.mp4", scenes)
        spans = [[at * EVENT_SECONDS, (at + 1) * EVENT_SECONDS] for at in range(len(scenes))]
        first[name], second[name] = (
            {"duration": spans[-1][1], "timestamps": spans, "sentences": _paragraph(scenes, chance)} for _ in range(2)
        )
        labels[name] = {scenes[0].shape: 1.0}
    names = list(first)
    held_out = max(2, settings.videos // 6)
    splits = {"val": names[:held_out], "test": names[held_out : 2 * held_out], "train": names[2 * held_out :]}
    for split, members in splits.items():
        write_json(folder / f"{split}.json", {name: first[name] for name in members})
        if split != "train":
            write_json(folder / f"{split}_2.json", {name: second[name] for name in members})
    write_json(folder / "labels.json", labels)

    lines = []
    for number in range(settings.stills):
        (scene,) = _scenes(chance, 1)
        _draw(scene, chance.uniform(0.3, 0.8)).save(folder / "stills" / f"{number}.png")
        opening = chance.choice(["a", "a picture of a", "a drawing of a"])
        doing = chance.choice(STILL_ACTIONS[scene.action]).format(scene.other_colour)
        lines.append(f"{number}.png#0\t{opening} {scene.colour} {chance.choice(SHAPES[scene.shape])} {doing}\n")
    write_text(folder / "stills.txt", "".join(lines))


def _scenes(chance: random.Random, count: int) -> list[Scene]:
    colour, other = chance.sample(list(COLOURS), 2)
    shape, shade = chance.choice(list(SHAPES)), chance.randint(225, 250)
    actions = chance.sample(list(ACTIONS), count)
    return [Scene(colour, shape, action, other, chance.uniform(-8, 8), shade) for action in actions]


def _paragraph(scenes: list[Scene], chance: random.Random) -> list[str]:
    noun = chance.choices(SHAPES[scenes[0].shape], weights=[3, 1])[0]
    sentences = []
    for position, scene in enumerate(scenes):
        if position == 0:
            opening = chance.choice(["A", "First a"])
        else:
            opening = chance.choice(["Then the", "Next the"] if position == 1 else ["After that the", "Later the"])
        doing = chance.choice(ACTIONS[scene.action]).format(scene.other_colour)
        sentences.append(f"{opening} {scene.colour} {noun} {doing}.")
    return sentences


def _draw(scene: Scene, phase: float) -> Image.Image:
    """The scene at `phase`, from 0 to 1. Motion leaves streaks, as in a comic, so that a still shows it too."""
    picture = Image.new("RGB", (2 * SIDE, 2 * SIDE), (scene.shade,) * 3)  # drawn double, for smooth edges
    pen = ImageDraw.Draw(picture)
    grey = (130, 130, 130)
    x = y = SIDE + 2 * scene.offset
    radius = 42.0
    if scene.action == "slide":
        x = 85 + 60 * phase
        for step in (-24, 0, 24):
            pen.line([(0, y + step), (x, y + step)], grey, 4)
    elif scene.action == "fall":
        y = 85 + 60 * phase
        for step in (-24, 0, 24):
            pen.line([(x + step, 0), (x + step, y)], grey, 4)
    elif scene.action == "grow":
        radius = 28 + 26 * phase
        for gap in (22, 36):
            pen.circle((x, y), radius + gap, outline=grey, width=3)
    else:
        x = 46 + 22 * phase
        pen.circle((168 - 30 * phase, y), 22, COLOURS[scene.other_colour])
    if scene.shape == "circle":
        pen.circle((x, y), radius, COLOURS[scene.colour])
    else:
        pen.regular_polygon((x, y, radius * 1.2), 4 if scene.shape == "square" else 3, fill=COLOURS[scene.colour])
    return picture.reduce(2)


def _write_video(path: Path, scenes: list[Scene]) -> None:
    import av  # here, so that a study on stored features runs without PyAV

    frames = FRAME_RATE * EVENT_SECONDS
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=FRAME_RATE, width=SIDE, height=SIDE, bit_rate=300_000)
        for scene in scenes:
            for number in range(frames):
                container.mux(stream.encode(av.VideoFrame.from_image(_draw(scene, number / (frames - 1)))))
        container.mux(stream.encode())
