"""A loss that is known only by the derivatives which a user's function returns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._core.warn import warn
from .._data.dataset import Dataset
from ._bound_loss import BoundLoss
from ._model import BoostedModel
from ._round import Rounds
from ._shard import LocalShard

MOST_PROBES = 100  # in search of a constant past the best one
SWEEPS = 5  # over the classes, whose best constants depend on each other
NOT_FINITE = (
    "loss returned NaN, infinity or a negative Hessian. Clip the Hessian to a small positive "
    "number."
)


class CustomLoss(BoundLoss):
    """`total` is the change since the first scores: the gradient, integrated round by round."""

    has_own_derivatives = True

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        super().__init__(*args)
        self.function = function

    def _bind(self, data: Dataset) -> None:
        super()._bind(data)
        self.data, self._change = data, 0.0
        self._scores: np.ndarray | None = None

    def _weighted_pairs(self, scores: np.ndarray) -> np.ndarray:
        """By output and row, the gradient beside the Hessian."""
        given = scores.T.copy() if len(scores) > 1 else scores[0].copy()
        result = [np.asarray(part, float) for part in self.function(self.y.copy(), given)]
        if [part.shape for part in result] != [given.shape] * 2:
            raise ValueError(f"loss must return (gradient, hessian), each of shape {given.shape}.")
        pairs = np.stack([part.T for part in result], axis=-1).reshape(*scores.shape, 2)
        return pairs if self.weights is None else pairs * self.weights[:, None]

    def total(self, scores: np.ndarray) -> float:
        pairs = self._weighted_pairs(scores)
        if not np.isfinite(pairs).all():
            raise ValueError(NOT_FINITE)
        if self._scores is not None:  # the trapezoidal rule, since Hessians may be stand-ins
            gradients = (self._pairs[..., 0] + pairs[..., 0]) / 2
            self._change += float(np.sum(gradients * (scores - self._scores)))
        self._scores = scores.copy()
        self._pairs: np.ndarray = pairs
        return self._change

    def start_round(self, scores: np.ndarray, measured: Any) -> None:
        if self._pairs[..., 1].min() < 0:
            raise ValueError(NOT_FINITE)

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        pairs[:] = self._pairs[output]

    def _with_offset(self, scores: np.ndarray) -> np.ndarray:
        """From a row of scores for each row, or one for all, to a row for each output."""
        offset = np.zeros((len(self.y), 1)) if self.offset is None else self.offset
        return np.ascontiguousarray((scores + offset).T)

    def retrace(self, baseline: np.ndarray, stages: Iterable[np.ndarray]) -> None:
        """Follow the rounds so far, so that a resumed fit equals an unbroken one."""
        self.total(self._with_offset(baseline))
        for scores in stages:
            self.total(self._with_offset(scores))

    def best_constant(self, guess: np.ndarray) -> np.ndarray:
        """Where the gradients add up to zero. The guess may well overflow under a log link."""

        def sums(constant: np.ndarray, output: int, change: float) -> np.ndarray:
            moved = constant + change * (np.arange(len(constant)) == output)
            gradients, hessians = self._weighted_pairs(self._with_offset(moved))[output].T
            return np.array([gradients.sum(), hessians.sum(), np.abs(gradients).sum()])

        with np.errstate(all="ignore"):
            constant = guess.copy() if np.isfinite(sums(guess, 0, 0)).all() else 0 * guess
            for output in list(range(len(guess))) * (SWEEPS if len(guess) > 1 else 1):
                constant[output] += _root(partial(sums, constant, output))
        return constant


def _root(sums: Callable[[float], np.ndarray]) -> float:
    """Of the summed gradient, or 0 if there is none. Newton's step is only the first probe."""
    gradient, hessian, size = sums(0)
    if not abs(gradient) > 1e-10 * size:
        return 0.0
    near, step = 0.0, -gradient / hessian if hessian > 0 else -np.sign(gradient)
    for _probe in range(MOST_PROBES):
        beyond, curvature, _ = sums(near + step)
        if not np.isfinite(beyond):
            step /= 16
        elif beyond * np.sign(gradient) > 0:
            near, step = near + step, 2 * step
        elif not (beyond or curvature):  # it has only underflowed, as when no row has an event
            break
        else:
            with suppress(ValueError):  # NaN in between
                return brentq(lambda x: sums(x)[0], near, near + step, xtol=1e-300, disp=False)
            break
    return 0.0


class CustomRounds(Rounds):
    """`stages` has the scores after each round so far, of the training and the validation rows."""

    shards: LocalShard

    def __init__(self, shard: LocalShard, model: BoostedModel, stages: list[Iterable[Any]]) -> None:
        super().__init__(shard, model.objective, shard.params)
        self.stages = stages

    def best_constant(self) -> np.ndarray:
        bound: Any = self.shards.bound
        guess = self.objective.constant_scores(bound.y, bound.weights)
        return bound.best_constant(guess if bound.offset is None else 0 * guess)

    def begin(self, baseline: np.ndarray) -> list[float]:
        shard: Any = self.shards
        shard.bound.retrace(baseline, self.stages[0])
        if shard.validation:
            try:
                shard.validation.retrace(baseline, self.stages[1])
            except Exception as error:  # it may hold arrays of its own, for the training rows
                warn(
                    f"loss failed on the validation rows ({error!r}), so early stopping follows "
                    f"{self.objective.name!r} instead. Let it depend on its arguments alone."
                )
                shard.validation = BoundLoss(self.objective, shard.validation.data)
        return super().begin(baseline)
