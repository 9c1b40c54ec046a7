"""How well `vcap caption --events auto` finds the borders of videos that are spliced from known clips."""

import argparse
import random
import tempfile
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import av
import pandas as pd
from PIL import Image

from vcap_lib.base.progress import progress
from vcap_lib.captioning import Model
from vcap_lib.features.frames import frames_by_rate, picture, timed_frames

CLIPS_A_VIDEO, SIZE, RATE = 5, (480, 360), 2
SOFT_RATE = 8  # the clips' frames are repeated, so that a transition has steps of its own
TOLERANCE = 0.5  # seconds


def splice(clips: Sequence[Path], file: Path, transition: str = "cut") -> list[float]:
    """Returns the borders. A fade or a dissolve takes a second, and its border is its middle."""
    rate = RATE if transition == "cut" else SOFT_RATE
    pictures: list[Image.Image] = []
    borders = []
    for clip in clips:
        shot = [picture(frame).resize(SIZE) for _, frame in frames_by_rate(timed_frames(clip), RATE)]
        shot = [each for each in shot for _ in range(rate // RATE)]
        if pictures:
            overlap = 0 if transition == "cut" else rate
            borders.append((len(pictures) - overlap / 2) / rate)
            for at in range(overlap):
                pictures[at - overlap] = blended(pictures[at - overlap], shot.pop(0), at / overlap, transition)
        pictures += shot
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", rate=rate, width=SIZE[0], height=SIZE[1], bit_rate=1_000_000)
        for each in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(each)))
        container.mux(stream.encode())
    return borders


def blended(old: Image.Image, new: Image.Image, share: float, transition: str) -> Image.Image:
    """The picture when this share of the transition has passed."""
    if transition == "dissolve":
        return Image.blend(old, new, share)
    return Image.blend(Image.new("RGB", SIZE), old if share < 0.5 else new, abs(2 * share - 1))


def halves(folder: Path) -> dict[str, list[tuple[Path, ...]]]:
    """The clips of each video. The settings were chosen on the first half."""
    clips = sorted(folder.glob("*.mp4"))
    videos = list(batched(random.Random(0).sample(clips, len(clips)), CLIPS_A_VIDEO))
    return {"chosen on": videos[: len(videos) // 2], "held out": videos[len(videos) // 2 :]}


def counts(found: Sequence[float], true: Sequence[float]) -> dict[str, int]:
    """Clips are longer than twice the tolerance, so no border that was found can serve two true ones."""
    misses = [min((abs(each - border) for each in found), default=float("inf")) for border in true]
    hits, exact = (sum(miss <= limit for miss in misses) for limit in (TOLERANCE, 0.01))
    return {"true": len(true), "found": len(found), "hits": hits, "on the frame": exact}


def main(folder: Path, model: str, transition: str = "cut") -> None:
    loaded, rows = Model(model, tidy=True), []
    with tempfile.TemporaryDirectory() as scratch:
        for half, videos in halves(folder).items():
            for clips in progress(videos, half):
                true = splice(clips, file := Path(scratch, "spliced.mp4"), transition)
                rows.append({"half": half} | counts([event.start for event in loaded.caption(file).events[1:]], true))
    table = pd.DataFrame(rows).groupby("half").sum()
    table.loc["all"] = table.sum()
    print(table.assign(F1=(2 * table["hits"] / (table["true"] + table["found"])).round(3)).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of MP4 files, each of one scene")
    parser.add_argument("--model", default="small", help="as for vcap caption (default: small)")
    parser.add_argument("--transition", choices=["cut", "fade", "dissolve"], default="cut")
    arguments = parser.parse_args()
    main(arguments.clips, arguments.model, arguments.transition)
