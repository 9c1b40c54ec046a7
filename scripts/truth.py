"""Score the kept captions of msrvtt-5k for truth, on every third test clip. It needs no trained model."""

import argparse
from pathlib import Path

from archive import FOLDER, Archive
from comparisons import BENCHMARK, QUESTIONS, TRUTH

from vcap_lib.data import read_predictions
from vcap_lib.evaluation import read_references, score
from vcap_lib.evaluation.facts import Facts
from vcap_lib.study import Study


def score_for_truth(archive: Archive, data: Path) -> None:
    """Each system of the question that has no row yet, from its kept captions of seed 0 or from its own file."""
    settings = Study(BENCHMARK, data).settings
    references = read_references([data / str(settings.data.annotations)], "test")[::3]
    finished = set(archive.scores().query("study == @TRUTH")["variant"])
    facts = Facts()
    for name in dict.fromkeys(name for each in QUESTIONS["truth"] for name in (each.system, each.against)):
        if name in finished:
            continue
        file = data / str(settings.systems[name]) if name in settings.systems else archive.captions(BENCHMARK, name, 0)
        result = score(read_predictions(file), references, metrics=[facts])
        archive.add(TRUTH, 0, {(name, "test"): result})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    score_for_truth(Archive(FOLDER), parser.parse_args().data)
