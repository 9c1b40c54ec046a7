"""The models as the field's code runs them: padded, step by step, with nothing shared.

They read the weights of our models, so tests hold the fast paths against them too.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from vcap_lib.models.discriminators import SentenceEncoder
from vcap_lib.models.generator import Generator
from vcap_lib.models.inputs import EMPTY, Inputs, Sentences, Words, gather
from vcap_lib.models.s2vt import S2VT
from vcap_lib.models.transformer import Transformer
from vcap_lib.text.vocabulary import END, PAD, START, UNKNOWN

type Slots = tuple[Tensor, Tensor]  # values (rows, slots, width), and which of them are real


def _linear(layer: nn.Module, inputs: Tensor) -> Tensor:
    assert isinstance(layer, nn.Linear)
    return nn.functional.linear(inputs, layer.weight, layer.bias)


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    write, keep, show, candidate = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell


def _attend(attention: nn.Module, query: Tensor, slots: Slots) -> Tensor:
    values, mask = slots
    key, ask, score = (attention.get_submodule(name) for name in ("key", "query", "score"))
    scores = _linear(score, (_linear(key, values) + _linear(ask, query)[:, None]).tanh())[..., 0]
    return torch.bmm(scores.masked_fill(~mask, -torch.inf).softmax(-1)[:, None], values)[:, 0]


def _project(projection: nn.Module, steps: Tensor) -> Tensor:
    centred = (steps - projection.get_buffer("mean")) / projection.get_buffer("scale")
    return projection.get_submodule("dropout")(_linear(projection.get_submodule("linear"), centred))


class PlainGenerator:
    """One sentence for each of some `rows`, by a generator with attention over phrases."""

    def __init__(self, model: Generator, inputs: Inputs, rows: Tensor, context: Tensor) -> None:
        self.model = model
        self.context = context
        streams = [inputs.streams[name] for name in model.streams.names]
        events = inputs.event[rows]
        self.streams = [(stream.steps[events], stream.mask[events]) for stream in streams]
        words, kinds = inputs.phrase_words[rows], inputs.phrase_kinds[rows]
        real = (words != PAD)[..., None]
        phrases = (model.embedding(words) * real).sum(2) / real.sum(2).clamp(min=1)
        slots = torch.arange(kinds.shape[1], device=kinds.device)
        self.phrases = model.dropout(phrases), slots <= (kinds != EMPTY).sum(1, keepdim=True)
        self.hidden = self.cell = torch.zeros_like(context)

    def project(self) -> list[Slots]:
        pairs = zip(self.model.streams.projections, self.streams, strict=True)
        return [(_project(projection, steps), mask) for projection, (steps, mask) in pairs]

    def step(self, words: Tensor, projected: list[Slots]) -> Tensor:
        """The logits of the next word."""
        model = self.model
        pairs = zip(model.streams.attentions, projected, strict=True)
        visual = torch.stack([_attend(attention, self.hidden, slots) for attention, slots in pairs]).sum(0)
        phrase = _attend(model.fusion.get_submodule("attention"), self.hidden, self.phrases)
        word = _linear(
            model.fusion.get_submodule("combine"), torch.cat([model.dropout(model.embedding(words)), phrase], 1)
        )
        gates = _linear(model.gates, torch.cat([visual, word, self.hidden], 1)) + _linear(
            model.context_gates, self.context
        )
        self.hidden, self.cell = _cell(gates, self.cell)
        return _linear(model.output, model.dropout(self.hidden))


class PlainTransformer:
    """A batch of rows for one event. Its prompt is read once, and every row keeps the keys of its own words."""

    def __init__(self, model: Transformer, inputs: Inputs, rows: int) -> None:
        self.model = model
        self.state = gather(model.encode(inputs), inputs.event.new_zeros(rows))
        self.hidden = model.output.weight.new_zeros(rows, model.output.in_features)

    def project(self) -> list[Slots]:
        return []

    def step(self, words: Tensor, projected: list[Slots]) -> Tensor:
        self.state = self.model.step(words, self.state)
        self.hidden = self.state["hidden"]
        return _linear(self.model.output, self.hidden)


def generator_loss(model: Generator, inputs: Inputs, sentences: Sentences, previous: Tensor) -> Tensor:
    """Summed cross-entropy over the videos' first sentences, padded to one length, then their second, and so on."""
    rows = (previous < 0).nonzero()[:, 0]
    ends = torch.cat([rows[1:], rows.new_tensor([len(previous)])])
    context = model.output.weight.new_zeros(len(rows), model.width)
    loss = context.new_zeros(())
    for position in range(int((ends - rows).max())):
        going = rows + position < ends
        rows, ends, context = rows[going], ends[going], context[going]
        own = rows + position
        targets = sentences.words[own]
        generator = PlainGenerator(model, inputs, own, context)
        for step in range(int((targets != PAD).sum(1).max())):
            logits = generator.step(sentences.shifted[own, step], generator.project())
            loss = loss + nn.functional.cross_entropy(logits, targets[:, step], ignore_index=PAD, reduction="sum")
            context = torch.where(targets[:, step, None] == END, generator.hidden, context)
    return loss


def transformer_loss(model: Transformer, inputs: Inputs, sentences: Sentences) -> Tensor:
    """Summed cross-entropy. Each caption reads its own prompt, and is padded to the batch's longest."""
    hidden = model(model.embedding(sentences.shifted), model.encode(inputs))["hidden"]
    logits = model.output(hidden).flatten(0, 1)
    return nn.functional.cross_entropy(logits, sentences.words.flatten(), ignore_index=PAD, reduction="sum")


def s2vt_loss(model: S2VT, inputs: Inputs, sentences: Sentences, max_words: int) -> Tensor:
    """Summed cross-entropy. Each caption reads its own copy of the frames, and is padded to `max_words`."""
    stream = inputs.streams[model.stream]
    frames, mask = _project(model.projections[0], stream.steps[inputs.event]), stream.mask[inputs.event]
    targets = Sentences(nn.functional.pad(sentences.words, (0, max_words + 1 - sentences.words.shape[1])))
    states = [torch.zeros_like(frames[:, 0])] * 4

    def advance(drive: Tensor | int, word: Tensor | int) -> list[Tensor]:
        lower = _cell(drive + _linear(model.lower_recurrent, states[0]), states[1])
        gates = word + _linear(model.upper_from_lower, lower[0]) + _linear(model.upper_recurrent, states[2])
        return [*lower, *_cell(gates, states[3])]

    for drive, real in zip(_linear(model.lower_from_frame, frames).unbind(1), mask[..., None].unbind(1), strict=True):
        states = [torch.where(real, new, old) for new, old in zip(advance(drive, 0), states, strict=True)]
    outputs = []
    for word in _linear(model.upper_from_word, model.dropout(model.embedding(targets.shifted))).unbind(1):
        states = advance(0, word)
        outputs.append(states[2])
    logits = _linear(model.output, model.dropout(torch.stack(outputs, 1))).flatten(0, 1)
    return nn.functional.cross_entropy(logits, targets.words.flatten(), ignore_index=PAD, reduction="sum")


def encode_sentences(encoder: SentenceEncoder, sentences: Sequence[Words]) -> Tensor:
    lengths = [len(words) + 1 for words in sentences]
    states = []
    for lstm, texts in ((encoder.forwards, sentences), (encoder.backwards, [words[::-1] for words in sentences])):
        vectors = encoder.embedding(Sentences.of(texts, encoder.embedding.weight.device).words)
        packed = pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False)
        with torch.autocast(vectors.device.type, enabled=False):
            _, (hidden, _) = lstm(packed)
        states.append(hidden[0])
    return torch.cat(states, 1)


def sample_once(
    generator: PlainGenerator | PlainTransformer, draws: Tensor, temperature: float
) -> tuple[list[Words], Tensor]:
    """A sentence a row, picked by `draws` (rows, max_words + 1), and the hidden state at each one's end."""
    projected = generator.project()
    last = generator.hidden
    words = torch.full((len(draws),), START, device=draws.device)
    ended = torch.zeros_like(words, dtype=torch.bool)
    columns = []
    for position, draw in enumerate(draws.T):
        logits = generator.step(words, projected)
        logits[:, [PAD, START, UNKNOWN]] = -torch.inf
        if position == 0:
            logits[:, END] = -torch.inf
        if position == draws.shape[1] - 1:
            logits[:, END + 1 :] = -torch.inf
        cumulative = (logits / temperature).softmax(-1).cumsum(-1)
        words = torch.searchsorted(cumulative, draw[:, None] * cumulative[:, -1:], right=True)[:, 0]
        last = torch.where(ended[:, None], last, generator.hidden)
        ended = ended | (words == END)
        columns.append(words.masked_fill(ended, PAD))
        if ended.all():
            break
    return [tuple(word for word in row if word != PAD) for row in torch.stack(columns, 1).tolist()], last


def hybrid_score(
    discriminators: Mapping[str, nn.Module], inputs: Inputs, sentences: list[Words], before: list[Words] | None
) -> Tensor:
    def of_texts(kind: str, *texts: list[Words]) -> Tensor:
        encoder = discriminators[kind].get_submodule("encoder")
        assert isinstance(encoder, SentenceEncoder)
        features = torch.cat([encode_sentences(encoder, each) for each in texts], 1)
        return _linear(discriminators[kind].get_submodule("score"), features)[:, 0].sigmoid()

    score = 0.8 * discriminators["visual"](sentences, inputs.streams, inputs.event) + 0.2 * of_texts(
        "language", sentences
    )
    return score if before is None else score + of_texts("pairwise", before, sentences)


def choose_sentences(
    model: Generator,
    discriminators: Mapping[str, nn.Module],
    events: Sequence[tuple[Inputs, Tensor]],
    temperature: float,
) -> list[list[Words]]:
    """`events` holds, for each place in the videos, its inputs and its draws (videos, samples, max_words + 1)."""
    chosen: list[list[Words]] = []
    context = model.output.weight.new_zeros(len(events[0][1]), model.width)
    for inputs, draws in events:
        rows = torch.arange(len(draws), device=draws.device)
        passes = [
            sample_once(PlainGenerator(model, inputs, rows, context), each, temperature) for each in draws.unbind(1)
        ]
        scores = [hybrid_score(discriminators, inputs, words, chosen[-1] if chosen else None) for words, _ in passes]
        best = torch.stack(scores).argmax(0)
        chosen.append([passes[sample][0][row] for row, sample in enumerate(best.tolist())])
        context = torch.stack([hidden for _, hidden in passes])[best, rows]
    return chosen
