"""What a model's raw scores mean: their loss, and the predictions that follow from them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logit, softmax

from .base import LARGEST_LOG_MEAN, Loss
from .losses import LOSSES, MultinomialLogLoss, chances_of, names_for


@dataclass(frozen=True)
class Objective:
    """A loss by name, in plain values that can be stored."""

    name: str
    n_classes: int = 0
    huber_delta: float | None = 1.0  # None follows the residuals
    quantile: float = 0.5
    tweedie_power: float = 1.5

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def kind(self) -> type[Loss]:
        if self.name not in LOSSES:
            raise ValueError(f"unknown loss {self.name!r}")
        return MultinomialLogLoss if self.n_classes > 2 else LOSSES[self.name]

    def loss(self) -> Loss:
        return self.kind(self)

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    def check_targets(self, y: np.ndarray) -> None:
        if not self.kind.accepts(y):
            raise ValueError(f"loss={self.name!r} needs {self.kind.needs}.")

    def constant_scores(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The scores of a model that knows only the mean target, or the class frequencies."""
        if self.n_classes:
            totals = np.bincount(targets.astype(np.intp), weights, self.n_classes)
            logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
            return logs - logs.mean() if self.n_classes > 2 else logs[1:] - logs[0]
        mean = np.average(targets, weights=weights)
        if self.kind.link == "logit":
            return logit(np.clip([mean], 1e-15, 1 - 1e-15))
        return np.array([np.log(max(mean, 1e-15)) if self.kind.link == "log" else mean])

    def constant_beside(self, sums_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The best constant scores beside an offset, by Newton's method.

        `sums_at(scores)` gives the summed gradients, Hessians and weights, each by output.
        """
        loss, scores = self.loss(), np.zeros(self.n_outputs)
        largest = 2 if loss.link in ("logit", "softmax") else np.inf
        for _ in range(100):
            step = loss.leaf_step(*sums_at(scores)).clip(-largest, largest)
            scores = scores + step
            if np.abs(step).max() < 1e-6 * (1 + np.abs(scores).max()):
                break
        return scores

    def sums_at(
        self, y: np.ndarray, weights: np.ndarray, offset: Any, constant: np.ndarray
    ) -> np.ndarray:
        """What `constant_beside` asks for."""
        _, gradients, hessians = self.loss().per_row(offset + constant, y)
        curvature = weights @ hessians if self.n_outputs == 1 else weights.sum() / 2  # a bound
        return np.array(np.broadcast_arrays(weights @ gradients, curvature, weights.sum()))

    def loss_of_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None, constant: np.ndarray
    ) -> float:
        scores = np.tile(constant, (len(y), 1)) if offset is None else offset + constant
        return self.loss().mean(scores, y, weights)

    def residuals(
        self, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Targets and weights that ask of a model without the offset what is left to learn.

        Under a log link those are rates, weighted by exposure. Classes give a row per score.
        """
        weights = np.ones(len(y)) if weights is None else weights
        if self.kind.link == "identity":
            return y - offset[:, 0], weights
        if self.kind.link == "log":
            exposure = np.exp(offset[:, 0].clip(-100, 100))
            return y / exposure, weights * exposure
        return -self.loss().per_row(offset, y)[1].T, weights

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes > 2:
            with np.errstate(over="ignore"):  # scores 1e308 apart rightly give 0
                return softmax(scores, axis=1)
        return chances_of(np.ascontiguousarray(scores[:, 0], np.float64))

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes > 2:
            with np.errstate(over="ignore"):
                return log_softmax(scores, axis=1)
        return log_expit(scores * [-1, 1])

    def class_indices(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1) if self.n_classes > 2 else (scores[:, 0] > 0).astype(np.intp)

    def values(self, scores: np.ndarray) -> np.ndarray:
        if self.kind.link == "log":
            return np.exp(np.minimum(scores[:, 0], LARGEST_LOG_MEAN))
        return expit(scores[:, 0]) if self.kind.link == "logit" else scores[:, 0]


def needs_positive_targets(loss: Any) -> bool:
    """For scikit-learn's tags, which are read before `loss` has been checked."""
    return isinstance(loss, str) and loss in LOSSES and not LOSSES[loss].accepts(-np.ones(1))


def quoted_names(family: str) -> str:
    """The regression losses of a family, for its docstrings."""
    return ", ".join(f'"{name}"' for name in names_for(family, classifies=False))
