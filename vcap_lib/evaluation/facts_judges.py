"""The judges of the metric `facts`. Each says how far a statement follows from others."""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from vcap_lib.base import user_cache
from vcap_lib.base.chat import Chat, NoAnswer
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress
from vcap_lib.evaluation import sbert
from vcap_lib.evaluation.facts_statements import as_sentence, content_words
from vcap_lib.text.sentences import without_reasoning

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
NEAREST = 3  # statements of the evidence, which the entailment model reads
_CONTRADICTION, _ENTAILMENT = 0, 1  # among the model's logits
_TEMPERATURE = 4.0  # the logits are far surer than people are
_BATCH_SIZE = 16
_MAX_TOKENS = 512
_PROMPT = """Here is what is known about a video:
{evidence}

Statement: {statement}

Does what is known support all of the statement? Other wording is fine. Answer with one word: yes or no."""


class Question(NamedTuple):
    evidence: tuple[str, ...]
    statement: str


class EntailmentJudge:
    """Runs locally. Word vectors find the evidence that is nearest to a statement, and an entailment model reads it."""

    signature = f"{MODEL}@{REVISION[:8]}+{sbert.Sbert.signature}"

    def support(self, questions: Sequence[Question]) -> list[float]:
        """The match of each statement's words, times the root of the chance of entailment against contradiction."""
        matches, pairs = nearest_evidence(questions)
        names = list(map(json.dumps, pairs))
        by_length = sorted(set(names), key=lambda name: (len(name), name))
        rows = user_cache.kept_rows("facts", f"{MODEL}@{REVISION}", by_length, _logits)
        logits = np.array([rows[name] for name in names], float)
        entailment = expit((logits[:, _ENTAILMENT] - logits[:, _CONTRADICTION]) / _TEMPERATURE)
        return (matches * np.sqrt(entailment)).tolist()


def nearest_evidence(questions: Sequence[Question]) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """For each question, how well the statement's words are matched, and the premise and hypothesis to judge."""
    texts = {text for evidence, statement in questions for text in (*evidence, statement)}
    words = {text: content_words(text) for text in texts}
    vectors = sbert.embed(set(chain(*words.values())))
    matches = []
    pairs = []
    for evidence, statement in questions:
        own = np.array([vectors[word] for word in words[statement]]).T
        cosines = np.array([(np.array([vectors[word] for word in words[text]]) @ own).max(0) for text in evidence])
        cosines = cosines.clip(1e-3, 1)  # (evidence, word)
        matches.append(np.exp(np.log(cosines.max(0)).mean()))  # geometric, so that one stray word tells
        # Rounding leaves ties to the order of the evidence, and not to the last bit of a product.
        nearest = np.argsort(-cosines.mean(1).round(4), kind="stable")[:NEAREST]
        pairs.append((" ".join(as_sentence(evidence[at]) for at in sorted(nearest)), as_sentence(statement)))
    return np.array(matches), pairs


def _logits(pairs: Sequence[str]) -> np.ndarray:
    """For each premise and hypothesis, given as a JSON list."""
    import torch

    tokenizer, network, _ = _model()
    premises, hypotheses = ([*side] for side in zip(*map(json.loads, pairs), strict=True))
    tokens = tokenizer(premises, hypotheses, truncation=True, max_length=_MAX_TOKENS)["input_ids"]
    logits = np.zeros((len(pairs), network.config.num_labels), np.float32)
    for rows in batched(np.argsort(list(map(len, tokens)), kind="stable"), _BATCH_SIZE):
        batch = tokenizer.pad({"input_ids": [tokens[at] for at in rows]}, return_tensors="pt").to(network.device)
        _keep_distances_within(batch["input_ids"].shape[1])
        with torch.inference_mode(), torch.autocast(network.device.type, enabled=False):  # training may have it on
            logits[list(rows)] = network(**batch).logits.cpu().numpy()
    return logits


def _keep_distances_within(length: int) -> None:
    """DeBERTa attends to all 512 distances between tokens. Without those that cannot occur, it is a third faster."""
    _, network, distances = _model()
    middle = len(distances) // 2
    reach = length if length <= middle // 2 else middle  # longer distances share their rows
    encoder = network.deberta.encoder
    encoder.rel_embeddings.weight.data = distances[middle - reach : middle + reach]
    for layer in encoder.layer:
        layer.attention.self.pos_ebd_size = reach


@cache
def _model() -> tuple[Any, Any, Any]:
    """The tokenizer, the network, and its embeddings of all distances."""
    import transformers

    from vcap_lib.base.device import best_device
    from vcap_lib.base.hub import load_network, load_pretrained, loading
    from vcap_lib.base.kernels import infer_through_onednn

    with loading(f"the judge of facts, '{MODEL}',", REVISION):
        tokenizer = load_pretrained(transformers.AutoTokenizer, MODEL, REVISION)
        network = load_network(transformers.AutoModelForSequenceClassification, MODEL, REVISION)
    network.eval().to(best_device())
    infer_through_onednn(network)
    return tokenizer, network, network.deberta.encoder.rel_embeddings.weight.data


class ServedJudge:
    """A language model on a server reads all the evidence, and answers yes or no."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.signature = f"{chat.model}@{chat.endpoint}"

    def support(self, questions: Sequence[Question]) -> list[float]:
        answers = list(progress(self.chat.each(self._ask, questions), "facts", len(questions)))
        if failures := [each for each in answers if isinstance(each, NoAnswer)]:
            raise InputError(
                f"the judge {self.signature} gave no verdict on {len(failures):,} of {len(questions):,} statements: "
                f"{failures[0]}. Its other answers are kept, so another run asks only for these"
            )
        return [float(answer == "yes") for answer in answers]

    def _ask(self, question: Question) -> str:
        evidence = "\n".join(f"- {as_sentence(each)}" for each in question.evidence)
        prompt = _PROMPT.format(evidence=evidence, statement=as_sentence(question.statement))
        return self.chat.ask(prompt, _verdict, temperature=0)


def served_judge(name: str) -> ServedJudge:
    """For `MODEL@ADDRESS`. The name is not quoted in a refusal, as it may hold a key."""
    found = re.fullmatch(r"(.+?)@(https?://.+)", name)
    if not found:
        raise InputError("a served judge is named as facts:MODEL@ADDRESS, such as facts:qwen3@http://127.0.0.1:8000/v1")
    try:
        folder = user_cache.folder() / "judge-answers"
    except OSError as error:
        raise InputError(f"the judge's answers cannot be kept: {error}. Set XDG_CACHE_HOME") from None
    return ServedJudge(Chat(found[2], found[1], folder=folder))


def _verdict(text: str) -> str:
    found = re.match(r"\W*(?:answer\W+)?(yes|no)\b", (without_reasoning(text) or "").lower())
    if not found:
        raise NoAnswer("the answer starts with neither yes nor no")
    return found[1]
