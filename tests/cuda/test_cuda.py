"""Training and decoding on a GPU. They need no Java, PyAV or spaCy, which a cluster's node often lacks."""

import shutil
from pathlib import Path

import pytest
import tiny
import torch
from torch.testing import assert_close

from vcap_lib.study import Study
from vcap_lib.training.captioning import teacher_forced
from vcap_lib.training.losses import cross_entropy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
CAPTIONERS = {
    "generator": {},
    "s2vt": {"captioner": "s2vt"},
    "transformer": {"captioner": "transformer"},
    "function": {"captioner": lambda event: ["a dog runs", f"a cat {tiny.ACTIONS[event.steps()[0, 4:].argmax()]}"]},
}


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_the_gpu_gives_the_cpu_s_loss_and_gradients(kind):
    found = []
    for device in ("cpu", "cuda"):
        data = tiny.examples()
        data.device = torch.device(device)
        model = tiny.captioner(data, kind).to(device)
        loss = teacher_forced(model, tiny.batch(data), cross_entropy).loss
        found.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    assert_close(*found, check_device=False, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("captioner", CAPTIONERS)
def test_every_selector_captions_every_event(study_file, tmp_path, captioner):
    unit = Study(study_file, out=tmp_path / "run").unit("best", 0, CAPTIONERS[captioner] | {"selectors.best.borrow": 2})
    of_networks = [] if captioner == "function" else ["interpolated"]
    for selector in ("greedy", "beam", "likeliest", "random", "hybrid", "consensus", "best", *of_networks):
        said = unit.predictions("val", selector)
        assert [len(said[video.id]) for video in unit.videos("val")] == [len(v.events) for v in unit.videos("val")]
    assert all(each.is_cuda for each in unit.discriminator("pairwise").parameters())


@pytest.mark.parametrize("variant", ["advinf", "s2vt", "transformer"])
def test_self_critical_training_raises_the_reward(study_file, tmp_path, variant):
    study = Study(study_file, out=tmp_path / "run")
    training = {"epochs": 12, "batch_size": 8, "learning_rate": 0.01, "choose_by": "cross-entropy"}
    overrides = {"objective.reward": {"CIDEr-D": 1, "visual": 0.1}, study.unit(variant).settings.captioner: training}
    rewards = study.unit(f"{variant}-self-critical", 0, overrides).history()["reward"]
    assert rewards.iloc[-3:].mean() > 1.1 * rewards.iloc[:3].mean()  # one epoch is noisy


@pytest.mark.parametrize("captioner", ["generator", "s2vt", "transformer", "gru.py:GRU"])
def test_a_network_learns_in_mixed_precision(study_file, tmp_path, captioner):
    shutil.copy(EXAMPLES / "gru.py", tmp_path)
    name = str(tmp_path / captioner) if ":" in captioner else captioner
    training = tiny.TRAINING | {"epochs": 12, "width": 32, "choose_by": "cross-entropy", "decay": 1}
    overrides = {"captioner": name, "options" if ":" in name else name: training}
    history = Study(study_file, out=tmp_path / "run").unit("advinf", 0, overrides).history()
    assert history["validation cross-entropy"].min() < 0.8  # guessing the animal and the action costs 0.9
