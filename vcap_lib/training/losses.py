"""Cross-entropy, and the word-cluster loss of Gkountakos et al. (Eq. 1-4) with its soft form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import PartName
from vcap_lib.base.settings import Settings
from vcap_lib.text.vocabulary import SPECIAL

LOSSES = ("cross-entropy", "cluster", "soft", "control")


class LossSettings(Settings):
    name: PartName = "cross-entropy"
    clusters: PositiveInt = 20
    lam: PositiveFloat = 0.3
    shuffled: bool = False  # words get their clusters at random, which keep their sizes


@dataclass(frozen=True)
class Tokens:
    """The real tokens of a batch of captions. Padding never gets this far."""

    logits: Tensor  # (tokens, vocabulary)
    targets: Tensor  # (tokens,)
    caption: Tensor  # (tokens,): the caption that each belongs to, counted from 0

    @classmethod
    def of(cls, logits: Tensor, targets: Tensor, padding: int = -100) -> "Tokens":
        """From padded `logits` (captions, longest, vocabulary) and the `targets` (captions, longest) that they tell."""
        real = targets != padding
        return cls(logits[real], targets[real], real.nonzero()[:, 0])

    @cached_property
    def cross_entropy(self) -> Tensor:
        """(tokens,)"""
        return nn.functional.cross_entropy(self.logits.float(), self.targets, reduction="none")

    def by_caption(self, values: Tensor) -> Tensor:
        """Sum (tokens, ...) to (captions, ...)."""
        return values.new_zeros(int(self.caption.max()) + 1, *values.shape[1:]).index_add(0, self.caption, values)


type Loss = Callable[[Tokens], Tensor]
"""A loss for each token. The training loop takes the mean."""


def cross_entropy(tokens: Tokens) -> Tensor:
    return tokens.cross_entropy


def scaled_cross_entropy(factor: float) -> Loss:
    """The control for the cluster loss: the same size of loss, with no word clusters in it."""
    return lambda tokens: factor * tokens.cross_entropy


class ClusterLoss:
    """Each caption's cross-entropy, times the distance between true and predicted cluster counts, over lambda.

    The `soft` form adds that distance instead. As a factor, it could be driven to 0 by echoing the last word.

    `clusters` gives the cluster of each word of a vcap vocabulary, after its four special tokens, which belong to none.
    For any other vocabulary, use `of_ids`.
    """

    def __init__(self, clusters: Tensor, lam: float, soft: bool = False) -> None:
        of_id = nn.functional.pad(torch.as_tensor(clusters).long(), (len(SPECIAL), 0), value=-1)
        self.membership = nn.functional.one_hot(of_id + 1)[:, 1:].float()  # (vocabulary, clusters)
        self.lam = lam
        self.soft = soft

    @classmethod
    def of_ids(cls, clusters: Tensor | np.ndarray | Sequence[int], lam: float, soft: bool = False) -> "ClusterLoss":
        """`clusters` has an entry for every id, which is -1 for a token in no cluster."""
        loss = cls(torch.as_tensor(clusters), lam, soft)
        loss.membership = loss.membership[len(SPECIAL) :]
        return loss

    def distances(self, tokens: Tokens) -> Tensor:
        """(captions,). The arg-max passes no gradient; the soft form counts each word by its probability."""
        membership = self.membership = self.membership.to(tokens.logits.device)
        if tokens.logits.shape[-1] != len(membership):
            raise InputError(
                f"the logits are of {tokens.logits.shape[-1]:,} ids, but the clusters of {len(membership):,}. "
                "ClusterLoss puts four special ids in front; ClusterLoss.of_ids takes a cluster for every id"
            )
        if self.soft:
            predicted = tokens.logits.float().softmax(-1) @ membership
        else:
            predicted = membership[tokens.logits.argmax(-1)]
        return torch.linalg.vector_norm(tokens.by_caption(predicted - membership[tokens.targets]), dim=-1)

    def with_factors(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Each token's loss, and each caption's distance over lambda."""
        factors = self.distances(tokens) / self.lam
        if self.soft:
            shares = factors / tokens.caption.bincount().clamp(min=1)  # so that a caption pays its distance once
            return tokens.cross_entropy + shares.index_select(0, tokens.caption), factors
        return factors.index_select(0, tokens.caption) * tokens.cross_entropy, factors

    def __call__(self, tokens: Tokens) -> Tensor:
        return self.with_factors(tokens)[0]
