"""The thesis's Eq. 10 to 20, on weights that are set by hand."""

from math import exp, tanh

import pytest
import torch
from pytest import approx

from vcap_lib.models.attention import Attention
from vcap_lib.models.discriminators import LanguageDiscriminator, PairDiscriminator, VisualDiscriminator
from vcap_lib.models.fusions import FUSIONS, PhraseAttention
from vcap_lib.models.generator import Generator, GeneratorSettings
from vcap_lib.models.inputs import EMPTY, NOUN, VERB, Inputs, Stream

PHRASES = torch.tensor([[[1.0, 0.0], [0.0, 2.0], [4.0, 4.0], [0.0, 0.0], [0.0, 0.0]]])
KINDS = torch.tensor([[NOUN, NOUN, VERB, EMPTY, EMPTY]])


def sigmoid(value):
    return 1 / (1 + exp(-value))


def with_weights(module, weights):
    """Every parameter that is not named becomes zero."""
    for name, parameter in module.named_parameters():
        parameter.data[:] = torch.tensor(weights.pop(name, 0.0))
    assert not weights
    return module.eval()


def test_eq_11_to_13_score_normalise_and_sum():
    weights = {"query.weight": [[1.0, 0.0]], "key.weight": [[0.5, -0.5]], "key.bias": 0.1, "score.weight": 2.0}
    attention = with_weights(Attention(2), weights)
    values = PHRASES[:, :2]
    attended, alphas = attention(torch.tensor([[0.3, 9.0]]), attention.key(values), values, torch.ones(1, 2) > 0)
    relevance = [2 * tanh(0.3 + 0.5 + 0.1), 2 * tanh(0.3 - 1.0 + 0.1)]  # Eq. 11
    expected = [exp(each) / sum(map(exp, relevance)) for each in relevance]  # Eq. 12
    assert alphas[0].tolist() == approx(expected)
    assert attended[0].tolist() == approx([expected[0], 2 * expected[1]])  # Eq. 13


def test_eq_14_joins_the_word_and_the_phrases_with_exactly_one_empty_slot():
    fusion = with_weights(PhraseAttention(2), {"combine.weight": [[1.0, 0, 2, 0], [0, 0, 0, 1]], "combine.bias": 0.5})
    fused, alphas = fusion(torch.tensor([[3.0, 7.0]]), fusion.prepare(PHRASES, KINDS) | {"hidden": torch.ones(1, 2)})
    assert alphas[0].tolist() == [0.25, 0.25, 0.25, 0.25, 0]
    assert fused[0].tolist() == [3 + 2 * 5 / 4 + 0.5, 6 / 4 + 0.5]


@pytest.mark.parametrize(
    ("name", "position", "expected"),
    [
        ("none", 0, []),
        ("concat", 1, [0, 2]),
        ("concat", 9, [0, 0]),
        ("avgpool", 0, [5 / 3, 2]),
        ("avgpool_concat", 0, [0.5, 1, 4, 4]),
        ("avgpool_linear_concat", 0, [9.5, 9.5]),
    ],
)
def test_what_each_fusion_puts_beside_the_word(name, position, expected):
    fusion = with_weights(FUSIONS[name](2), {"linear.weight": 1.0} if "linear" in name else {})
    state = fusion.prepare(PHRASES, KINDS) | {"position": torch.tensor([position])}
    fused, _ = fusion(torch.tensor([[3.0, 7.0]]), state)
    assert fused[0].tolist() == approx([3, 7, *expected])
    assert fused.shape[1] == fusion.output_width


@pytest.mark.parametrize("fusion", ["none", "attention"], ids=["eq_10", "eq_15"])
def test_the_lstm_reads_the_streams_the_word_its_own_state_and_the_context(fusion):
    weights = {"embedding.weight": 0.2, "streams.projections.0.linear.weight": 1.0}
    weights |= {"gates.weight": [1.0, 0, 2, 0, 3, 0], "context_gates.weight": [4.0, 0]}
    weights |= {"fusion.combine.weight": [1.0, 0, 1, 0]} if fusion == "attention" else {}
    model = with_weights(Generator(GeneratorSettings(width=2, dropout=0, fusion=fusion), {"seen": 1}, 5), weights)
    stream = Stream(torch.tensor([[[0.3]]]), torch.ones(1, 1) > 0)
    phrases = torch.tensor([[[4], [0]]]), torch.tensor([[NOUN, EMPTY]])
    inputs = Inputs({"seen": stream}, torch.tensor([0]), *phrases, torch.zeros(1, 0))
    state = model.start(model.encode(inputs), torch.tensor([[-0.1, 5.0]]))
    word = 0.2 + (0.2 / 2 if fusion == "attention" else 0)  # the phrase shares its weight with the no-bias slot
    hidden = cell = 0
    for _ in range(2):
        state = model.step(torch.tensor([4]), state)
        gate = 0.3 + 2 * word + 3 * hidden + 4 * -0.1
        cell = sigmoid(gate) * cell + sigmoid(gate) * tanh(gate)
        hidden = sigmoid(gate) * tanh(cell)
        assert state["hidden"][0].tolist() == approx([hidden, hidden])


def test_eq_16_and_17_pool_each_stream_with_the_bag_of_words_and_mix_them():
    weights = {"bag.weight": [[0.0], [0], [9], [0], [0.1], [0.4]], "mixture.weight": [[1.0, 0], [-1, 0]]}
    for at in range(2):
        weights |= {f"streams.projections.{at}.linear.weight": 1.0, f"scores.{at}.weight": [3.0, 0]}
        weights |= {f"visual.{at}.weight": [2.0, 0], f"textual.{at}.weight": [0.5, 0]}
    network = with_weights(VisualDiscriminator({"a": 1, "b": 1}, 6, 2, 0.0), weights)
    streams = {name: Stream(torch.tensor([[[v]]]), torch.ones(1, 1) > 0) for name, v in {"a": 0.7, "b": -0.2}.items()}
    words = 0.1 + 0.4  # each word counts once
    fits = [sigmoid(3 * tanh(2 * seen) * tanh(0.5 * words)) for seen in (0.7, -0.2)]
    share = exp(words) / (exp(words) + exp(-words))
    expected = share * fits[0] + (1 - share) * fits[1]
    assert network([(4, 4, 5), (5, 4, 4)], streams, torch.tensor([0, 0])).tolist() == approx([expected] * 2)


ENCODER = {
    "encoder.embedding.weight": [[0.0], [0], [0.1], [0], [0.5], [-1.0]],
    "encoder.forwards.weight_ih_l0": 1.0,
    "encoder.backwards.weight_ih_l0": 1.0,
}


def last_state(*values):
    """Of an LSTM of width one whose gates all equal its input. The end token is worth 0.1."""
    cell = 0
    for value in (*values, 0.1):
        cell = sigmoid(value) * (cell + tanh(value))
    return sigmoid(0.1) * tanh(cell)


def test_eq_18_scores_the_last_states_of_both_directions():
    network = with_weights(LanguageDiscriminator(6, 1, 0.0), ENCODER | {"score.weight": [2.0, -3], "score.bias": 0.2})
    assert network([(4, 5)]).item() == approx(sigmoid(2 * last_state(0.5, -1) - 3 * last_state(-1, 0.5) + 0.2))


def test_eq_19_and_20_are_linear_in_the_two_encoded_sentences():
    network = with_weights(PairDiscriminator(6, 1, 0.0, "concat"), ENCODER | {"score.weight": [1.0, 2, 3, 4]})
    expected = (1 + 2) * last_state(-1) + 3 * last_state(0.5, -1) + 4 * last_state(-1, 0.5)
    assert network([(4, 5)], [(5,)]).item() == approx(sigmoid(expected))


@pytest.mark.parametrize(("head", "sees_repeats"), [("concat", False), ("interaction", True)])
def test_only_the_interaction_head_can_learn_to_see_a_repeat(head, sees_repeats):
    torch.manual_seed(0)
    network, a, b = PairDiscriminator(10, 8, 0.0, head), (4, 5, 6), (7, 8, 9)
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(60):
        scores = network([a, b, a, b], [a, a, b, b])
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(scores, torch.tensor([0.0, 1, 1, 0])).backward()
        optimizer.step()
    a_after_a, b_after_a, a_after_b, b_after_b = scores.logit(1e-6).tolist()
    if sees_repeats:
        assert b_after_a > a_after_a + 2 and a_after_b > b_after_b + 2
    else:
        assert a_after_a - b_after_a == approx(a_after_b - b_after_b, abs=1e-5)
