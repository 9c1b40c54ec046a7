from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
import torch
from pytest import approx

from vcap_lib.bench import plain
from vcap_lib.captioners.network import NetworkCaptioner
from vcap_lib.decoding import scorers
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.sampling import event_draws, greedy, sample
from vcap_lib.decoding.scorers import repeat
from vcap_lib.decoding.searches import Candidates, DecodingSettings, with_sentences
from vcap_lib.decoding.selectors import Choice, SelectorSettings, weighted_scores, winners
from vcap_lib.models.discriminators import DiscriminatorSettings, build_discriminator
from vcap_lib.models.inputs import Stream
from vcap_lib.study.variants import SELECTORS
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.vocabulary import END

DATA = tiny.examples(24)
HYBRID = SELECTORS["hybrid"]["weights"]


def choice(words, events, earlier=([], []), retrieved=([], [])):
    ones = torch.ones(len(words))
    candidates = Candidates(words, torch.tensor(events), ones.long(), -ones, ones[:, None])
    said = [[DATA.vocabulary.decode(each) for each in row] for row in earlier]
    return Choice(candidates, DATA.inputs([0, 1]), list(earlier), list(retrieved), DATA.vocabulary, [0, 1], said)


def discriminators():
    torch.manual_seed(1)
    sizes = DiscriminatorSettings(width=8), DATA.stream_widths, len(DATA.vocabulary)
    return {kind: build_discriminator(kind, *sizes).eval() for kind in HYBRID}


def scorer_of(name, events=DATA, **parts):
    return Decoder(None, SelectorSettings(weights={name: 1}), **parts).scorers(events)[name]


def with_pools(pools):
    """Events whose retrieved captions are these, by the event's number."""
    return replace(DATA, max_words=4, load_neighbours=lambda: SimpleNamespace(pool=pools.get))


def hybrid_decoder():
    captioner = NetworkCaptioner.of(tiny.captioner(DATA))
    settings = DecodingSettings(samples=12, temperature=0.5)
    return Decoder(captioner, SelectorSettings(weights=HYBRID), settings, discriminators=discriminators())


@pytest.mark.parametrize(
    ("selector", "totals", "winner"),
    [
        ("hybrid", [0.8 * 0.9 + 0.2 * 0.1 + 0.2, 0.8 * 0.3 + 0.2 * 0.8 + 0.6], 1),
        ("hybrid-sim", [0.94 + 0.5 * 0.7, 1.0 + 0.5 * 0.1], 0),
    ],
)
def test_eq_21_to_23_take_the_best_weighted_sum(selector, totals, winner):
    opinions = {"visual": [0.9, 0.3], "language": [0.1, 0.8], "pairwise": [0.2, 0.6], "similarity": [0.7, 0.1]}
    fixed = {name: lambda _, each=each: each for name, each in opinions.items()}
    offered = choice([(4,), (5,)], [0, 0])
    scores = weighted_scores(offered, fixed, SELECTORS[selector]["weights"])
    assert scores.tolist() == approx(totals)
    assert winners(offered.candidates, scores).tolist() == [winner]


def test_pairwise_meets_the_last_sentence_and_similarity_the_closest_caption():
    def scorer(kind):
        network = build_discriminator(kind, DiscriminatorSettings(width=2), {}, 9)
        network.forward = lambda sentences, others: (
            torch.tensor([*map(sum, sentences)]) + torch.tensor([*map(sum, others)])
        )
        return scorer_of(kind, discriminators={kind: network})

    offered = choice([(4,), (5,)], [0, 1], earlier=[[], [(10,), (12,)]], retrieved=[[(30,), (40,)], [(50,)]])
    assert scorer("pairwise")(offered).tolist() == [0, 17]
    assert scorer("similarity")(offered).tolist() == [34, 55]
    assert scorer("pairwise")(choice([(4,), (5,)], [0, 1])).tolist() == [0, 0]


def test_paragraphs_are_those_of_one_pass_for_each_sample():
    decoder = hybrid_decoder()
    videos = {name: events for name, events in DATA.split("train").items() if len(events) == 3}
    places = [
        (DATA.inputs([events[at] for events in videos.values()]), event_draws(0, list(videos), at, (12, 9)))
        for at in range(3)
    ]
    with torch.no_grad():
        expected = plain.choose_sentences(decoder.captioner.network, discriminators(), places, 0.5)
    assert len(videos) > 1
    assert list(map(words_of, decoder.describe(DATA, videos).values())) == list(map(list, zip(*expected, strict=True)))


def test_a_caption_does_not_depend_on_the_other_videos_of_its_batch():
    decoder, videos = hybrid_decoder(), DATA.split("train")
    alone = {name: decoder.describe(DATA, {name: events})[name] for name, events in videos.items()}
    assert decoder.describe(DATA, videos) == alone


def worded(*sentences):
    return [tuple(DATA.vocabulary.encode(sentence)) for sentence in sentences]


def words_of(events):
    return worded(*(event.sentences[0] for event in events))


CIDER = Cider(Frequencies.of([["dog"], ["cat"], ["horse"], ["bird"]]))  # a word against itself scores 10 / 4


def test_consensus_counts_every_sample_of_the_same_event():
    offered = choice(worded("dog", "cat", "dog"), [0, 0, 1])
    offered = replace(offered, candidates=replace(offered.candidates, count=torch.tensor([1, 3, 2])))
    assert scorer_of("consensus", cider=CIDER)(offered) == approx([2.5 / 4, 2.5 * 3 / 4, 2.5])


def test_agreement_weighs_each_event_s_own_retrieved_captions():
    pools = {7: {"A dog.": 0.0, "dog": 0.2, "Cat": 0.8}, 9: {}}
    offered = replace(choice(worded("dog", "cat", "dog"), [0, 0, 1]), numbers=[7, 9])
    assert scorer_of("agreement", with_pools(pools), cider=CIDER)(offered) == approx([0.5, 2.0, 0])


def test_repeat_is_minus_the_share_of_triples_that_were_said_before():
    sentences = worded("a dog runs in the park", "a dog runs a dog runs", "a dog runs in the park")
    offered = choice(sentences, [0, 1, 1], earlier=[worded("a dog runs on a hill"), []])
    assert repeat(offered) == approx([-1 / 4, -1 / 4, 0])


def test_the_longest_sample_of_each_event_wins():
    offered = choice(worded("a dog runs", "dog", "cat", "a cat"), [0, 0, 1, 1])
    scores = weighted_scores(offered, {"length": scorer_of("length")}, SELECTORS["longest"]["weights"])
    assert winners(offered.candidates, scores).tolist() == [0, 3]


def test_random_picks_a_sentence_as_often_as_it_was_drawn():
    offered = choice(worded("dog", "cat", "bird"), [0, 0, 0])
    offered = replace(offered, candidates=replace(offered.candidates, count=torch.tensor([1, 3, 0])))
    picks = torch.tensor([scorer_of("random", seed=seed)(offered) for seed in range(1000)]).argmax(1)
    assert picks.bincount(minlength=3).tolist() == approx([250, 750, 0], rel=0.15)


def test_siglip_is_the_cosine_to_the_mean_of_the_event_s_real_frames(monkeypatch):
    frames = Stream(torch.tensor([[[3.0, 0], [0, 4]], [[0, 1], [9, 9]]]), torch.tensor([[True, True], [True, False]]))
    offered = choice(worded("dog", "cat", "dog"), [0, 0, 1])
    offered = replace(offered, inputs=replace(offered.inputs, streams={"seen": frames}))
    backbone = SimpleNamespace(embed_texts=lambda texts: [{"dog": [2, 0], "cat": [0, 5]}[text] for text in texts])
    monkeypatch.setattr(scorers, "load_backbone", {"its own": backbone}.get)
    scorer = scorer_of("siglip", replace(DATA, backbones={"seen": "its own"}))
    assert scorer(offered) == approx([0.6, 0.8, 0])


def test_the_extra_candidates_are_the_most_agreed_captions_that_the_model_can_say():
    pool = {"zebra": 0.5, "cat": 0.1, "Dog.": 0.15, "dog": 0.15, "horse": 0.05, "a dog runs in the park": 0.05}
    assert scorers.extra_candidates(CIDER, with_pools({0: pool}), 0, 2) == worded("dog", "cat")


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_a_given_sentence_has_the_probability_and_state_that_sampling_gives_it(kind):
    model = tiny.captioner(DATA, kind)
    with torch.inference_mode():
        state = model.start(model.encode(DATA.inputs([0, 1])), None)
        drawn, first = sample(model, state, torch.rand(2, 5, 9), 1.0), greedy(model, state, 8)
        given = [[words for words, at in zip(drawn.words, drawn.event, strict=True) if at == event] for event in (0, 1)]
        both = with_sentences(first, model, state, given)
    rows = {pair: row for row, pair in enumerate(zip(both.event.tolist(), both.words, strict=True))}
    same = [rows[pair] for pair in zip(drawn.event.tolist(), drawn.words, strict=True)]
    assert len(rows) == len(both.words) > 2 == both.count.sum()
    torch.testing.assert_close(both.log_probability[same], drawn.log_probability)
    torch.testing.assert_close(both.hidden[same], drawn.hidden)


def test_likelihood_is_per_token_with_the_end_counted():
    assert scorer_of("likelihood")(choice(worded("dog", "a dog runs"), [0, 0])).tolist() == [-1 / 2, -1 / 4]


def test_of_equal_scores_the_sentence_drawn_most_often_wins():
    candidates = replace(choice(worded("dog", "cat", "bird"), [0, 0, 0]).candidates, count=torch.tensor([1, 3, 9]))
    assert winners(candidates, torch.tensor([0.5, 0.5, 0.1])).tolist() == [1]


@pytest.mark.parametrize(("sentences_since", "expected"), [(9, -1), (10, 0)])
def test_repeat_remembers_ten_sentences(sentences_since, expected):
    earlier = worded("a dog runs", *["a cat eats"] * sentences_since)
    assert repeat(choice(worded("a dog runs"), [0], earlier=[earlier, []])) == [expected]


def test_the_transformer_is_given_the_sentences_that_were_chosen_before(monkeypatch):
    model = tiny.captioner(DATA, "transformer")
    given = []
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda inputs: given.append(inputs.earlier[0].tolist()) or encode(inputs))
    name, events = max(DATA.split("train").items(), key=lambda video: len(video[1]))
    first, second, _ = words_of(Decoder(NetworkCaptioner.of(model)).describe(DATA, {name: events})[name])
    assert given == [[], [*first, END], [*first, END, *second, END]]
