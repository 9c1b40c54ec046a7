"""Training that goes on from another variant's weights, or under another objective than teacher forcing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import look_up
from vcap_lib.models.network import Network
from vcap_lib.study.stages.trained import TrainedStage
from vcap_lib.training.captioning import OBJECTIVES, ObjectiveSettings, under_objective
from vcap_lib.training.examples import Batch, Examples
from vcap_lib.training.loop import Sums
from vcap_lib.training.losses import Loss
from vcap_lib.training.rewards import Reward, find_reward


@dataclass(frozen=True)
class Continuation:
    """`discriminators` are those that the reward names, trained against `start`."""

    objective: ObjectiveSettings
    start: TrainedStage | None
    discriminators: Mapping[str, TrainedStage]

    def __post_init__(self) -> None:
        look_up("objective", self.objective.name, OBJECTIVES)
        for name in self.objective.reward:
            find_reward(name)

    @property
    def stages(self) -> list[TrainedStage | None]:
        return [self.start, *self.discriminators.values()]

    def take_weights(self, model: nn.Module) -> None:
        if self.start:
            model.load_state_dict(self.start.network.state_dict())

    def require_fit(self, stage: TrainedStage) -> None:
        if self.start and (
            self.start.material.words.key != stage.material.words.key or self.start.shapes() != stage.shapes()
        ):
            raise InputError(f"{stage} cannot go on from {self.start}: it needs the same network, sizes and vocabulary")

    def sums(self, model: Network, loss: Loss, examples: Examples) -> Callable[[Batch], Sums] | None:
        if (objective := look_up("objective", self.objective.name, OBJECTIVES)) is None:
            return None
        trained: dict[str, Any] = {
            kind: (stage.network, stage.material.examples) for kind, stage in self.discriminators.items()
        }
        reward = Reward(self.objective.reward, examples, trained)
        return partial(under_objective, objective, model, loss, reward, self.objective.samples, examples.max_words)
