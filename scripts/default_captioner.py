"""The candidates for the default of `vcap caption`, on msvd-80. Nothing is trained on those clips."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from vcap_lib.base.files import write_json
from vcap_lib.base.hub import SMOL_500M
from vcap_lib.base.progress import progress
from vcap_lib.captioning import Model
from vcap_lib.data.predictions import as_submission, read_predictions
from vcap_lib.evaluation import read_references, score

CANDIDATES: dict[str, tuple[str, dict[str, Any]]] = {
    "small": ("small", {}),
    "500m": (SMOL_500M, {}),
    "500m-one-frame": (SMOL_500M, {"frames": 1}),
    "500m-plain": (SMOL_500M, {"frames": 1, "brevity": 0}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with captions.tsv and videos/")
    parser.add_argument("--only", nargs="+", choices=CANDIDATES, default=list(CANDIDATES))
    parser.add_argument("--out", type=Path, default=Path("runs/default-captioner"), help="captions here are reused")
    arguments = parser.parse_args()
    files, rows = sorted((arguments.folder / "videos").iterdir()), {}
    for name in arguments.only:
        if not (written := arguments.out / f"{name}.json").exists():
            model = Model(CANDIDATES[name][0], **CANDIDATES[name][1])
            said = {file.stem: list(model.caption(file, "whole").events) for file in progress(files, name)}
            write_json(written, as_submission(said))
    references = read_references([arguments.folder / "captions.tsv"])
    for name in arguments.only:
        predictions = read_predictions(arguments.out / f"{name}.json")
        rows[name] = score(predictions, references, "sentence", metrics=["SBERT"]).scores
    print(pd.DataFrame(rows).T[["SBERT", "METEOR", "CIDEr-D", "Length"]].round(1).to_string())


if __name__ == "__main__":
    main()
