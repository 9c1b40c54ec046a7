"""How far `Grounded` agrees with people, chooses the true caption, and finds the poor ones, beside SigLIP's cosine."""

import argparse
import csv
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy.stats import kendalltau, ttest_ind

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.files import read_text, replacing
from vcap_lib.base.hub import SIGLIP
from vcap_lib.base.progress import progress
from vcap_lib.data import read_predictions
from vcap_lib.evaluation import Item, read_references, score
from vcap_lib.evaluation.grounded import COMMON_SENTENCES, DOUBTFUL, Grounded, texts_of
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.frames import open_picture
from vcap_lib.report.media import find_files


class Vectors:
    """SigLIP's vectors of texts and pictures, by name. They are kept in `file`, so that a run goes on from there."""

    def __init__(self, file: Path, only_stored: bool) -> None:
        self.file = file
        self.only_stored = only_stored
        self.known: dict[str, np.ndarray] = {}
        if file.exists():
            stored = np.load(file)
            self.known = dict(zip(stored["names"].tolist(), stored["vectors"], strict=True))

    def add(self, names: Iterable[str], embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        new = [] if self.only_stored else sorted(set(names) - self.known.keys())
        for batch in progress(list(batched(new, 64)), "embedding"):
            self.known.update(zip(batch, embed(batch), strict=True))
            with replacing(self.file) as scratch:
                np.savez(scratch, names=list(self.known), vectors=list(self.known.values()))

    def scores(self, pairs: pd.DataFrame, frames: dict[str, np.ndarray]) -> pd.DataFrame:
        """Those of the pairs of `video` and `caption` that have vectors, with their `cosine` and `Grounded`."""
        needed = [[caption, *texts_of(caption)] for caption in pairs["caption"]]
        self.add(chain(COMMON_SENTENCES, *needed), lambda texts: load_backbone(SIGLIP).embed_texts(texts))
        has_texts = np.array([all(text in self.known for text in texts) for texts in needed])
        pairs = pairs[pairs["video"].isin(list(frames)) & has_texts]
        items = [
            Item(video, caption, (), features=partial(frames.__getitem__, video))
            for video, caption in zip(pairs["video"], pairs["caption"], strict=True)
        ]
        metric = Grounded()
        metric.vectors = dict(self.known)
        cosines = [(unit_length(item.features()) @ unit_length(self.known[item.caption])).mean() for item in items]
        return pairs.assign(cosine=cosines, Grounded=metric.measure(items)["match"])


def flickr8k(data: Path, vectors: Vectors) -> None:
    """Tau-c as in agreement.py. The design half is every second image by name, from the first."""
    folder = data / "judgements/flickr8k"
    captions = dict(line.split("\t") for line in read_text(folder / "Flickr8k.token.txt").splitlines())
    own = {(name.partition("#")[0], text) for name, text in captions.items()}
    rows = [
        (image, captions[name], float(rating))
        for image, name, *ratings in map(str.split, read_text(folder / "ExpertAnnotations.txt").splitlines())
        for rating in ratings
    ]
    images = sorted({image for image, _, _ in rows})
    pairs = pd.DataFrame([row for row in rows if row[:2] not in own], columns=["video", "caption", "rating"])

    def embed(names: Sequence[str]) -> np.ndarray:
        backbone = load_backbone(SIGLIP)
        pictures = [open_picture((folder / "images" / name).read_bytes(), name) for name in names]
        return backbone.embed(np.stack(list(map(backbone.resize, pictures))))

    vectors.add(images, embed)
    scored = vectors.scores(pairs, {name: vectors.known[name][None] for name in images if name in vectors.known})
    for title, names in {"design half": images[::2], "other half": images[1::2], "whole": images}.items():
        part = scored[scored["video"].isin(names)]
        taus = {name: kendalltau(part[name], part["rating"], variant="c").statistic for name in ("cosine", "Grounded")}
        print(f"Flickr8k-Expert, {title}, {part['video'].nunique()} of {len(names)} images, tau-c: {_listed(taus)}")


def choices(data: Path, vectors: Vectors) -> None:
    """On the clips of msrvtt-1k, with their eight stored frames. The verb's rival shares most words with the truth."""
    with h5py.File(data / "msrvtt-1k/features/siglip.h5") as file:
        frames = {name: file[name][:].astype(np.float32) for name in file}
    lines = read_text(data / "judgements/msrvtt_human_contrast_set.tsv").splitlines()
    rows = []
    for row in (row for row in csv.DictReader(lines, delimiter="\t") if row["clip"] in frames):
        wrong = [row[f"ending{at}"] for at in range(5)]
        true = wrong.pop(int(row["label"]))
        differing = {text: len(set(text.split()) ^ set(true.split())) for text in wrong}
        wrong.sort(key=differing.__getitem__)
        rows += [(row["clip"], text, place) for place, text in enumerate([true, *wrong])]
    scored = vectors.scores(pd.DataFrame(rows, columns=["video", "caption", "place"]), frames)
    for title, rivals in {"all four": [1, 2, 3, 4], "the other verb": [1], "the three others": [2, 3, 4]}.items():
        accuracies = {}
        for name in ("cosine", "Grounded"):
            table = scored.pivot_table(name, "video", "place").dropna()
            accuracies[name] = (table[0] > table[rivals].max(axis=1)).mean()
        print(f"MSR-VTT choices, {len(table)} of {len(rows) // 5} clips, against {title}: {_listed(accuracies)}")
    marked = (table < DOUBTFUL).mean()
    shares = {"true": marked[0], "the other verb": marked[1], "the three others": marked[[2, 3, 4]].mean()}
    print(f"MSR-VTT choices, marked as doubtful: {_listed(shares)}")


def lowest_quarter(folder: Path, captions: Path) -> None:
    references = read_references([folder / "captions.tsv"])
    files = find_files((video.id for video in references), folder / "videos")
    result = score(read_predictions(captions), references, meteor=False, metrics=["SBERT", "Grounded"], videos=files)
    low, rest = np.split(result.per_video().sort_values("Grounded")["SBERT"].to_numpy(), [len(references) // 4])
    gap = ttest_ind(rest, low, equal_var=False).confidence_interval()
    print(f"SBERT: lowest quarter {low.mean():.1f}, rest {rest.mean():.1f}, gap {gap.low:.1f} to {gap.high:.1f}")


def _listed(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {100 * share:.1f}" for name, share in shares.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds judgements/, msrvtt-1k/ and msvd-80/")
    parser.add_argument("--vectors", type=Path, default=Path("runs/grounded.npz"), help="where vectors are kept")
    parser.add_argument("--stored", action="store_true", help="embed nothing, and score what has its vectors")
    parser.add_argument("--only", choices=["flickr8k", "choices", "msvd"], help="make these figures alone")
    parser.add_argument("--captions", type=Path, help="of msvd-80's clips, for the check of the lowest quarter")
    arguments = parser.parse_args()
    vectors = Vectors(arguments.vectors, arguments.stored)
    if arguments.only in (None, "flickr8k"):
        flickr8k(arguments.data, vectors)
    if arguments.only in (None, "choices"):
        choices(arguments.data, vectors)
    if arguments.captions and arguments.only in (None, "msvd"):
        lowest_quarter(arguments.data / "msvd-80", arguments.captions)


if __name__ == "__main__":
    main()
