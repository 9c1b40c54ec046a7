"""The one walk over the stages. A plain run, `--jobs` and `--slurm` all work from its list."""

from collections.abc import Iterable
from dataclasses import dataclass

from vcap_lib.cache.stage import Stage


@dataclass(frozen=True)
class Step:
    stage: Stage
    is_finished: bool
    after: frozenset[str]  # the keys of all unfinished stages that it needs, directly or not


def plan(targets: Iterable[Stage]) -> list[Step]:
    """A step for each target and for all that it takes to make or to read them, each after those that it needs."""
    steps: dict[str, Step] = {}

    def visit(stage: Stage) -> Step:
        if stage.key not in steps:
            is_finished = stage.is_finished()
            after: set[str] = set()
            for needed in map(visit, stage.reads if is_finished else [*stage.inputs, *stage.reads]):
                after |= needed.after
                if not needed.is_finished:
                    after.add(needed.stage.key)
            steps[stage.key] = Step(stage, is_finished, frozenset(after))
        return steps[stage.key]

    for target in targets:
        visit(target)
    return list(steps.values())
