"""Self-critical training, its rewards, and objectives of the user's own."""

from types import SimpleNamespace

import pytest
import tiny
import torch
from pytest import approx
from torch.testing import assert_close

from vcap_lib import InputError
from vcap_lib.models.discriminators import DiscriminatorSettings, build_discriminator
from vcap_lib.models.inputs import gather
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.study import Study
from vcap_lib.text.phrases import dangling_share
from vcap_lib.text.vocabulary import END, START
from vcap_lib.training import Lesson
from vcap_lib.training.captioning import Sampled, self_critical
from vcap_lib.training.rewards import Reward

DATA = tiny.examples(24)


def test_a_sample_is_pushed_by_how_far_it_beats_its_event_s_mean():
    log_probabilities = torch.zeros(2, 3, requires_grad=True)
    self_critical(
        SimpleNamespace(sample=lambda: (log_probabilities, torch.tensor([[1.0, 2, 6], [9, 9, 9]])))
    ).backward()
    assert_close(-6 * log_probabilities.grad, torch.tensor([[-2.0, -1, 3], [0, 0, 0]]))


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_a_sample_s_probability_is_that_of_stepping_to_its_end_after_the_true_sentences(kind):
    model, batch, seen = tiny.captioner(DATA, kind), tiny.batch(DATA, "val"), []
    lesson = Lesson(model, batch, None, lambda drawn: seen.extend(drawn) or torch.arange(len(drawn)).float(), 3, 8)
    log_probabilities, numbers = lesson.sample()
    memory, last = model.encode(batch.inputs), {-1: None}

    def stepped(row, words):
        state, total = model.start(gather(memory, torch.tensor([row])), last[int(batch.previous[row])]), 0
        for read, written in zip((START, *words), (*words, END), strict=True):
            state = model.step(torch.tensor([read]), state)
            logits = model.output(state["hidden"])[0]
            total += logits[written] - logits[[END, *range(4, len(logits))]].logsumexp(0)
        return state["hidden"], total

    for row, true in enumerate(batch.sentences.words.tolist()):
        own = [seen[number] for number in numbers[row].long()]
        assert {each.event for each in own} == {batch.events[row]}
        assert_close(
            log_probabilities[row], torch.stack([stepped(row, each.words)[1] for each in own]), rtol=1e-4, atol=1e-4
        )
        last[row] = stepped(row, true[: true.index(END)])[0]


def rewards(weights, *sentences, event=0):
    drawn = [Sampled(tuple(DATA.vocabulary.encode(text)), event, ()) for text in sentences]
    return Reward(weights, DATA, {})(drawn).tolist()


def test_the_end_is_rewarded_so_that_a_sentence_does_not_stop_at_with_a(monkeypatch):
    monkeypatch.setattr(
        DATA, "texts", [("a dog runs", "a dog runs in the park", "a dog runs in the old house"), *DATA.texts[1:]]
    )
    whole, dangling = rewards({"CIDEr-D": 1}, "a dog runs", "a dog runs in the")
    monkeypatch.setattr("vcap_lib.training.rewards._END", "")
    whole_before, dangling_before = rewards({"CIDEr-D": 1}, "a dog runs", "a dog runs in the")
    assert whole > dangling and whole_before < dangling_before
    assert dangling_share(["a man with a", "A man with a hat.", "he talks to.", ""]) == 0.5


def test_a_reward_is_a_weighted_sum_of_metrics_and_functions(tmp_path):
    (tmp_path / "own.py").write_text("def short(sentence, references): return len(references) - len(sentence.split())")
    true, weights = DATA.texts[0][0], {"BLEU-4": 2, "ROUGE-L": 1, f"{tmp_path}/own.py:short": 0.1}
    assert rewards(weights, true) == approx([2 + 1 + 0.1 * (2 - len(true.split()))], abs=1e-4)


@pytest.mark.parametrize("variant", ["advinf", "s2vt", "transformer"])
def test_every_network_learns_what_its_reward_asks_for(study_file, tmp_path, variant):
    study = Study(study_file, out=tmp_path / "run", settings=["selector=greedy"])
    reward = {"CIDEr-D": 0, lambda sentence, references: float("bird" in sentence): 1, "language": 0.01}
    section, training = study.unit(variant).settings.captioner, {"epochs": 6, "validate_every": 6, "batch_size": 8}
    overrides = {"objective.reward": reward, section: training | {"learning_rate": 0.03}}
    units = study.unit(variant), study.unit(f"{variant}-self-critical", 0, overrides)
    before, after = ({"bird" in e.sentences[0] for each in unit.predictions().values() for e in each} for unit in units)
    assert False in before and after == {True}
    assert units[1].history()["reward"].iloc[-1] > 0.85 and "dangling share" in units[1].history()


def test_an_objective_of_one_s_own_goes_on_from_the_named_weights(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run")
    overrides = {"init_from": "advinf", "objective.name": lambda lesson: 0 * lesson.teacher_forced()}
    assert_close(
        study.unit("advinf", 0, overrides).captioner().state_dict(), study.unit("advinf").captioner().state_dict()
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"objective.name": "self-critical"}, "Name its variant in `init_from`"),
        ({"init_from": "s2vt"}, "needs the same network"),
        ({"init_from": "advinf", "text.min_count": 2}, "needs the same network, sizes and vocabulary"),
        ({"init_from": "advinf", "objective.reward": {"CIDEr": 1}}, "Did you mean 'CIDEr-D'"),
    ],
)
def test_a_continuation_that_cannot_work_is_refused_before_any_training(study_file, tmp_path, overrides, cause):
    study = Study(study_file, out=tmp_path / "run")
    with pytest.raises(InputError, match=cause):
        study.unit("advinf", 0, overrides).history()
    assert study._builder.seconds == {}


def test_a_metric_on_which_lower_is_better_is_subtracted(tmp_path):
    (tmp_path / "own.py").write_text(
        "from vcap_lib.evaluation import Metric\n"
        "class Length(Metric):\n"
        "    higher_is_better = False\n"
        "    def statistics(self, captions, references): return {'words': [len(each.split()) for each in captions]}\n"
        "    def score(self, sums): return sums['words'] / sums['items']\n"
    )
    assert rewards({f"{tmp_path}/own.py:Length": 1}, "a dog runs", "dog") == approx([-0.03, -0.01])


@pytest.mark.parametrize("kind", DISCRIMINATORS)
def test_a_discriminator_s_reward_is_its_probability_beside_the_right_partner(kind):
    network = build_discriminator(kind, DiscriminatorSettings(width=4), DATA.stream_widths, len(DATA.vocabulary)).eval()
    drawn = [Sampled((4, 5), 3, (6, 7)), Sampled((8,), 2, ())]
    beside = {
        "visual": DATA.streams([3, 2]),
        "language": [],
        "pairwise": [[(6, 7), ()]],
        "similarity": [[DATA.retrieved(3)[0], DATA.retrieved(2)[0]]],
    }
    expected = network([(4, 5), (8,)], *beside[kind]).tolist()
    if kind == "pairwise":
        expected[1] = 0  # a video's first sentence follows none
    assert Reward({kind: 1}, DATA, {kind: (network, DATA)})(drawn).tolist() == approx(expected, abs=1e-6)


def test_samples_are_drawn_without_dropout_and_learnt_from_with_it():
    model = tiny.captioner(DATA).train()
    modes = set()
    model.register_forward_hook(lambda *_: modes.add((torch.is_grad_enabled(), model.training)))
    Lesson(model, tiny.batch(DATA, "val"), None, lambda drawn: torch.zeros(len(drawn)), 2, 8).sample()
    assert modes == {(False, False), (True, True)}
