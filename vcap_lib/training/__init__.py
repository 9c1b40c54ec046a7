"""The training loop, losses, objectives and negatives."""

from vcap_lib.training.captioning import Lesson
from vcap_lib.training.losses import ClusterLoss, Tokens

__all__ = ["ClusterLoss", "Lesson", "Tokens"]
