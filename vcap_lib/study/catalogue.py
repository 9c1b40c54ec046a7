"""The variants and selectors that every study has. A variant is the settings that it changes."""

from typing import Any

from vcap_lib.models.settings import DISCRIMINATORS

_HYBRID = {"visual": 0.8, "language": 0.2, "pairwise": 1.0}

SELECTORS: dict[str, dict[str, Any]] = {
    "greedy": {"search": "greedy"},
    "beam": {"search": "beam"},
    "random": {"weights": {"random": 1.0}},
    "longest": {"weights": {"length": 1.0}},
    "likeliest": {"weights": {"likelihood": 1.0}},
    **{kind: {"weights": {kind: 1.0}} for kind in DISCRIMINATORS},
    "hybrid": {"weights": _HYBRID},
    "hybrid-sim": {"weights": _HYBRID | {"similarity": 0.5}},
    "consensus": {"weights": {"consensus": 1.0}, "temperature": 0.5},
    "agreement": {"weights": {"agreement": 1.0}, "temperature": 0.5},
    "best": {"weights": {"agreement": 1.0, "consensus": 0.15}, "temperature": 0.5},
    "expected": {"weights": {"expected": 1.0}, "temperature": 0.6},
}

CLUSTER_COUNTS = (10, 20, 100)
LAMBDAS = (1.0, 0.7, 0.3)


def cell_name(clusters: int, lam: float) -> str:
    return f"s2vt-c{clusters}-l{lam}"


_FINE_TUNING = {"epochs": 6, "batch_size": 16, "learning_rate": 1e-4, "warmup": 0.2, "decay": 0.8, "decay_every": 3}
_FINE_TUNING |= {"captions_per_event": 1, "dropout": 0.0, "validate_every": 1}

VARIANTS: dict[str, dict[str, Any]] = {
    "advinf": {"generator": {"fusion": "none"}},
    **{
        fusion.replace("_", "-"): {"generator": {"fusion": fusion}}
        for fusion in ("concat", "avgpool", "avgpool_concat", "avgpool_linear_concat")
    },
    "attention-k1": {"generator": {"fusion": "attention"}, "k_aux": 1},
    "attention-k10": {"extends": "attention-k1", "k_aux": 10},
    "attention-k1-sim": {"extends": "attention-k1", "selector": "hybrid-sim"},
    "attention-k1-interaction": {"extends": "attention-k1", "discriminators": {"head": "interaction"}},
    "attention-k1-consensus": {"extends": "attention-k1", "retrieval": {"order": "consensus"}},
    "attention-k1-random": {"extends": "attention-k1", "retrieval": {"order": "random"}},
    "attention-k1-cluster": {"extends": "attention-k1", "loss": {"name": "cluster"}},
    "s2vt": {"captioner": "s2vt", "selector": "greedy", "also": [], "baseline": "s2vt"},
    **{
        cell_name(clusters, lam): {"extends": "s2vt", "loss": {"name": "cluster", "clusters": clusters, "lam": lam}}
        for lam in LAMBDAS
        for clusters in CLUSTER_COUNTS
    },
    "s2vt-control": {"extends": "s2vt", "loss": {"name": "control"}},
    "s2vt-shuffled": {"extends": "s2vt", "loss": {"name": "cluster", "shuffled": True}},
    "s2vt-soft": {"extends": "s2vt", "loss": {"name": "soft"}},
    "transformer": {"captioner": "transformer"},
    "transformer-phrases": {"extends": "transformer", "transformer": {"phrases": True}, "baseline": "transformer"},
    "transformer-cluster": {"extends": "transformer", "loss": {"name": "cluster"}, "baseline": "transformer"},
    **{
        f"{variant}-self-critical": {
            "extends": variant,
            "init_from": variant,
            "baseline": variant,
            "objective": {"name": "self-critical"},
            section: _FINE_TUNING | {"choose_by": "CIDEr-D"},
        }
        for variant, section in (("advinf", "generator"), ("s2vt", "s2vt"), ("transformer", "transformer"))
    },
    "vlm": {"captioner": "vlm", "selector": "greedy", "also": [], "baseline": "vlm"},
    "vlm-retrieved": {"extends": "vlm", "vlm": {"retrieved": "captions"}},
    "vlm-lora": {"extends": "vlm", "vlm": {"lora": {}}},
    "best": {
        "extends": "advinf",
        "selector": "best",
        "banks": [{"training_events": True}],
        "retrieval": {"query": "mean", "pool": 50, "centre": True},
    },
    "retrieval": {"extends": "best", "captioner": "retrieval", "also": []},
    "text-only": {"extends": "best", "supervision": {"videos": 0}},
}

CLUSTER_LOSS_ROWS = "s2vt"  # how their names begin
CHAPTER_CAPTIONERS = {"06": "generator"}  # the chapters that are about one captioner

TABLE_5_1 = ("advinf", "attention-k1", "attention-k10")
TABLE_5_2 = (
    "concat",
    "avgpool",
    "avgpool-concat",
    "avgpool-linear-concat",
    "attention-k1",
    "attention-k10",
    "attention-k1-sim",
)
