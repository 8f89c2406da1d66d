"""What a model's raw scores mean: their loss, and the predictions that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from . import losses
from .losses import LARGEST_LOG_MEAN


@dataclass(frozen=True)
class Objective:
    """A loss by name, in plain values that can be stored."""

    name: str
    n_classes: int = 0
    huber_delta: float | None = 1.0  # None follows the residuals
    quantile: float = 0.5

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def loss(self) -> losses.Loss:
        match self.name:
            case "log_loss" if self.n_classes > 2:
                return losses.MultinomialLogLoss(self.n_classes)
            case "log_loss":
                return losses.BinaryLogLoss()
            case "squared_error":
                return losses.SquaredError()
            case "huber" if self.huber_delta:
                return losses.HuberLoss(self.huber_delta)
            case "poisson":
                return losses.PoissonLoss()
        raise ValueError(f"unknown loss {self.name!r}")

    def constant_scores(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The scores of a model that knows only the mean target, or the class frequencies."""
        if self.n_classes:
            totals = np.bincount(targets.astype(np.intp), weights, self.n_classes)
            logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
            return logs - logs.mean() if self.n_classes > 2 else logs[1:] - logs[0]
        mean = np.average(targets, weights=weights)
        return np.array([np.log(max(mean, 1e-15)) if self.name == "poisson" else mean])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes > 2:
            with np.errstate(over="ignore"):  # scores 1e308 apart rightly give 0
                return softmax(scores, axis=1)
        result = np.empty((len(scores), 2))
        expit(-scores[:, 0], out=result[:, 0])
        expit(scores[:, 0], out=result[:, 1])
        return result

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes > 2:
            with np.errstate(over="ignore"):
                return log_softmax(scores, axis=1)
        return log_expit(scores * [-1, 1])

    def class_indices(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1) if self.n_classes > 2 else (scores[:, 0] > 0).astype(np.intp)

    def values(self, scores: np.ndarray) -> np.ndarray:
        if self.name == "poisson":
            return np.exp(np.minimum(scores[:, 0], LARGEST_LOG_MEAN))
        return scores[:, 0]
