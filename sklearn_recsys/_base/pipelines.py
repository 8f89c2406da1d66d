"""The steps of a Pipeline, for the tools that need to reach the model at its end."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def thawed(step: Any) -> Any:
    return step.estimator if isinstance(step, FrozenEstimator) else step


def steps_of(estimator: Any, *, thaw: bool = False) -> list[Any]:
    """The steps that do something, in order, through nested Pipelines. There is at least one.

    With `thaw`, a FrozenEstimator gives way to what it wraps.
    """
    estimator = thawed(estimator) if thaw else estimator
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in steps_of(step, thaw=thaw)] or [estimator]
