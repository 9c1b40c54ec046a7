"""The training loop, losses, objectives and negatives."""

from vcap_lib.training.losses import ClusterLoss, Tokens
from vcap_lib.training.objectives import Lesson

__all__ = ["ClusterLoss", "Lesson", "Tokens"]
