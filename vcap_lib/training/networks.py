"""A network before its training, and after it."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.event_set import EventSet
from vcap_lib.models.inputs import BORROWED
from vcap_lib.models.layers import StreamProjection
from vcap_lib.models.network import Network
from vcap_lib.text.vocabulary import SPECIAL

MAX_PARAMETERS = 10**9  # training holds up to eleven copies, which is 44 GB


def parameter_shapes(build: Callable[[], nn.Module]) -> dict[str, torch.Size]:
    """Found without allotting memory. Empty for a user's network that needs real tensors."""
    try:
        with torch.device("meta"):
            return {name: each.shape for name, each in build().named_parameters()}
    except (RuntimeError, NotImplementedError):
        return {}


def require_size(what: str, shapes: Mapping[str, torch.Size]) -> None:
    size = sum(shape.numel() for shape in shapes.values())
    if size > MAX_PARAMETERS:
        raise InputError(f"{what} has at least {size:,} parameters, and the limit is {MAX_PARAMETERS:,}")


def new_network[N: nn.Module](what: str, build: Callable[[], N], events: EventSet, seed: int) -> N:
    """With the seed's weights, and the training events' mean and scale in its stream projections."""
    require_size(what, parameter_shapes(build))
    torch.manual_seed(seed)
    network = build()
    for module in network.modules():
        if isinstance(module, StreamProjection) and module.stream != BORROWED:
            stream = events.features[module.stream]
            module.mean.copy_(torch.from_numpy(stream.mean))
            module.scale.fill_(stream.scale)
    return network.to(best_device())


@torch.no_grad()
def start_from_word_vectors(network: Network, events: EventSet) -> None:
    """Give the embedding and the output layer the principal components of the words' vectors, at their own scale."""
    vectors = torch.from_numpy(np.stack([events.word_vector(word) for word in events.vocabulary.words]))
    left, strengths, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    if not strengths[0] > 0:
        raise InputError("`pretrained_embedding` needs word vectors, and `text.vectors` has none for these words")
    has_vector = vectors.any(1).to(network.output.weight.device)
    all_components = (left * strengths).to(has_vector.device)
    for layer in (network.embedding, network.output):
        weights = layer.weight[len(SPECIAL) :, : len(strengths)]
        components = all_components[:, : weights.shape[1]]
        weights[has_vector] = (components * weights.std() / components.std())[has_vector]


def with_weights[N: nn.Module](what: str, network: N, weights: Mapping[str, Tensor]) -> N:
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"the stored weights do not fit the code of {what}") from None
    return network.to(best_device()).eval()
