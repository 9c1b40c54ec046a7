"""Teaching a `SpanNetwork` where the true events lie, and how many there are."""

import random
from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import cross_entropy, poisson_nll_loss

from vcap_lib.features.events import Span, Timeline
from vcap_lib.models.spans import SpanNetwork, SpanSettings, overlaps, span_grid
from vcap_lib.training.loop import Sums, Task

type Annotated = tuple[Timeline, Sequence[Span]]

_BLUR = 0.03  # a span whose IoU is lower by this gets 1 / e of the weight


def span_chances(spans: np.ndarray, steps: int) -> np.ndarray:
    """A distribution over the grid. Each true span, in shares of its video, is spread over those most like it."""
    return softmax(overlaps(spans, span_grid(steps)) / _BLUR, axis=1).mean(0)


def predict(network: SpanNetwork, videos: Sequence[Timeline], steps: int, scale: float) -> tuple[Tensor, Tensor]:
    like = next(network.parameters())
    features = like.new_tensor(np.stack([video.steps(steps) for video in videos])) / scale
    return network(features, like.new_tensor([video.duration for video in videos]))


def proposing_task(
    network: SpanNetwork, train: Sequence[Annotated], val: Sequence[Annotated], settings: SpanSettings, scale: float
) -> Task[Annotated]:
    def batches(epoch: int, chance: random.Random) -> Iterable[Sequence[Annotated]]:
        return batched(chance.sample(train, len(train)), settings.batch_size)

    def objective(batch: Sequence[Annotated], epoch: int = 0) -> Sums:
        logits, log_counts = predict(network, [video for video, _ in batch], settings.steps, scale)
        wanted = np.stack([span_chances(np.divide(spans, video.duration), settings.steps) for video, spans in batch])
        where = cross_entropy(logits.float(), logits.float().new_tensor(wanted), reduction="sum")
        counts = log_counts.new_tensor([len(spans) for _, spans in batch])
        return Sums(where + poisson_nll_loss(log_counts, counts, full=True, reduction="sum"), len(batch))

    def validate() -> dict[str, float]:
        loss = sum(objective(batch).loss.item() for batch in batched(val, 64)) / len(val)
        return {"validation loss": loss, "selection_score": -loss}

    return Task(batches, objective, validate)
