"""Gibbs sampling (Freudenthaler et al. 2011), and a small summary of the chain.

Each group of features has a normal prior for its weights and for each factor. Their means and
precisions, and that of the noise, are sampled too, so there is no penalty to tune. Classes use a
probit link, one against the rest.

The average of the samples' predictions needs all samples, because factors rotate freely. But they
rotate slowly. So the chain is cut into a few windows, and each keeps its mean, for predictions, and
its last sample, for their spread. When the windows run out, neighbours merge.

The windows are stored in standard units as `means`, `draws` and `noise`, with each column's largest
size in `sizes`. `n_recorded` counts their sweeps, and `digest` is a checksum of their data.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_ndtr, ndtri_exp

from .._core.rows import Rows
from .._core.stored import require, stored_array
from .._data.duplicates import WeightedRows
from ._batch_model import OVERFLOWED, BatchFM, Prior, Problem
from ._parameters import FMParameters

MAX_WINDOWS = 20
PRIOR_VARIANCE = 0.001  # of a parameter; it has the say of one feature in each group
WARM_UP = 3  # sweeps under fixed priors; sampled ones would hold the small first factors at zero


@dataclass(eq=False, repr=False)
class SampledFM(BatchFM):
    """`means` and `draws` are by window, output, and feature with the intercept last."""

    groups_by_column: np.ndarray | None

    can_converge = False

    def __post_init__(self) -> None:
        super().__post_init__()
        n_outputs, _, width = self.parameters.shape
        self.sizes = np.empty(0)
        self.means = np.zeros((0, n_outputs, 1, width), np.float32)
        self.draws = self.means.astype(np.float16)  # a spread needs few digits
        self.noise = np.empty(0)  # the mean variance in each window
        self.n_recorded = 0
        self.digest = 0  # of the data that the windows describe
        self._draws: list[FMParameters] = []

    def _adopt(
        self, seen: np.ndarray, used: np.ndarray, sizes: np.ndarray, n_rows: int
    ) -> np.ndarray:
        old = super()._adopt(seen, used, sizes, n_rows)
        sizes[old] = self.sizes
        self.sizes = sizes

        def grown(windows: np.ndarray) -> np.ndarray:
            result = np.zeros((*windows.shape[:2], len(seen) + 1, windows.shape[3]), windows.dtype)
            result[:, :, np.append(old, -1)] = windows
            return result

        self.means, self.draws = grown(self.means), grown(self.draws)
        return old

    def _units(self) -> np.ndarray:
        n_factors = self.parameters.shape[2] - 1
        return np.array([self.units.score] + [np.sqrt(self.units.score)] * n_factors)

    def _scales(self) -> np.ndarray:
        """The unit of each parameter. Priors and windows use these, so scaling is never needed."""
        return self._units() / self.sizes[:, None]

    def _draw_priors(
        self, values: np.ndarray, members: Any, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each group's precisions and means, from their normal-gamma conditional."""
        means = members @ values / (counts + 1)
        squares = np.maximum(members @ values**2 - (counts + 1) * means**2, 0)
        precisions = rng.gamma((1 + counts) / 2, 2 / (PRIOR_VARIANCE + squares))
        return precisions, rng.normal(means, 1 / np.sqrt((counts + 1) * precisions))

    def _sweeps(self, problem: Problem, data: WeightedRows, row_size: float) -> Iterator[float]:
        digest = zlib.crc32(np.stack([data.targets, data.weights]).data, problem.digest)
        if digest != self.digest:  # on other data the chain goes on, but its average starts anew
            self.digest, self.n_recorded = digest, 0
            self.means, self.draws, self.noise = self.means[:0], self.draws[:0], self.noise[:0]
        labels = np.zeros(len(self.seen), np.int32)
        if self.groups_by_column is not None:
            labels[:] = np.unique(self.groups_by_column[self.seen], return_inverse=True)[1]
        counts = np.bincount(labels, minlength=1)[:, None]
        positions = np.arange(len(labels))
        members = sp.csr_array(
            (np.ones(len(labels)), (labels, positions)), (len(counts), len(labels))
        )
        units, scales, total_weight = self._units(), self._scales(), data.weights.sum()
        # Under these, the weights and the pairs each start with a small share of the variance.
        n_products = (len(units) - 1) * row_size * (row_size - 1) / 2
        first_penalties = [5 * row_size] + [np.sqrt(12.5 * n_products)] * (len(units) - 1)
        if not self.objective.n_classes:
            problem.set_targets(0, data.targets, data.weights)
        while True:
            rng = np.random.default_rng([self.seed, self.n_epochs])
            precision = 1.0
            for output, parameters in enumerate(self.parameters):
                penalties, centers = self._draw_priors(parameters / scales, members, counts, rng)
                if self.n_epochs < WARM_UP:
                    penalties[:], centers[:] = first_penalties, 0
                prior = Prior(labels, penalties / units**2, centers * units, self.sizes)
                if self.objective.n_classes:
                    is_class = data.targets == (output if len(self.parameters) > 1 else 1)
                    targets = _latent(problem.scores[output], is_class, data.weights, rng)
                    problem.set_targets(output, targets, data.weights)
                else:
                    spread = 1e-3 * self.units.score**2 + problem.squared_errors
                    precision = rng.gamma((1 + total_weight) / 2, 2 / spread)
                problem.sweep(prior, precision, rng)
            self._record(scales, 1 / precision)
            if self.objective.n_classes:
                scores = np.ascontiguousarray(self._as_logits(problem.scores.T))
                yield self.objective.loss().mean(scores, data.targets, data.weights)
            else:
                yield problem.squared_errors / (2 * total_weight)

    @staticmethod
    def _window_length(n_sweeps: int) -> int:
        return 1 << (max(n_sweeps - 1, 0) // MAX_WINDOWS).bit_length()

    def _record(self, scales: np.ndarray, noise: float) -> None:
        length = self._window_length(self.n_recorded + 1)
        if length > self._window_length(self.n_recorded):
            self.means, self.noise = ((a[::2] + a[1::2]) / 2 for a in (self.means, self.noise))
            self.draws = self.draws[1::2].copy()
        draw = np.zeros(self.means.shape[1:])
        draw[:, :-1] = self.parameters / scales
        draw[:, -1, 0] = (self.intercepts - self.units.center) / self.units.score
        if not np.abs(draw).max() < 1e30:
            raise ValueError(OVERFLOWED)
        draw, rough = draw.astype(np.float32), draw.clip(-6e4, 6e4).astype(np.float16)
        if n_before := self.n_recorded % length:
            self.means[-1] += (draw - self.means[-1]) / (n_before + 1)
            self.noise[-1] += (noise - self.noise[-1]) / (n_before + 1)
            self.draws[-1] = rough
        else:
            self.means = np.concatenate([self.means, [draw]])
            self.draws = np.concatenate([self.draws, [rough]])
            self.noise = np.append(self.noise, noise)
        self.n_recorded += 1

    def _shares(self) -> np.ndarray:
        """The weight of each window in a prediction. The first tenth of them is burn-in."""
        length = self._window_length(self.n_recorded)
        counts = np.minimum(self.n_recorded - length * np.arange(len(self.means)), length)
        counts[: (len(counts) + 8) // 10] = 0
        return counts / counts.sum()

    def _mixture(self, windows: np.ndarray, shares: np.ndarray) -> FMParameters:
        """The average of some FMs is one FM with all their factors side by side."""
        parameters = windows[:, :, :-1] * self._scales()
        weights = np.tensordot(shares, parameters[..., :1], 1)
        factors = parameters[..., 1:] * np.sqrt(shares)[:, None, None, None]
        intercepts = self.units.center + self.units.score * (shares @ windows[:, :, -1, 0])
        return self.parameters_of(intercepts, np.concatenate([weights, *factors], axis=2))

    def _new_fm_parameters(self) -> FMParameters:
        shares, self._draws = self._shares(), []
        return self._mixture(self.means[shares > 0], shares[shares > 0])

    def variances(self, rows: Rows, order: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Of each score, under the posterior and with the noise."""
        shares = self._shares()
        if not (draws := self._draws):  # read once: another thread's first call empties it
            draws = [self._mixture(draw[None], np.ones(1)) for draw in self.draws[shares > 0]]
            draws = [draw._replace(slots=self.fm_parameters().slots) for draw in draws]
            self._draws = draws
        total, scores = np.zeros_like(means), np.empty_like(means)
        with np.errstate(over="ignore", invalid="ignore"):
            for draw in draws:
                for block in self._blocks(rows, len(order)):
                    draw.score(rows, order[block], scores[block])
                total += (scores - means) ** 2
        if not np.isfinite(total).all():
            raise ValueError("X is so large that a score's variance overflows. Scale the features.")
        return total / len(draws) + shares @ self.noise

    def _as_logits(self, probits: np.ndarray) -> np.ndarray:
        return log_ndtr(probits) - (log_ndtr(-probits) if probits.shape[1] == 1 else 0)

    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        super()._score(rows, order, scores)
        if self.objective.n_classes:
            scores[:] = self._as_logits(scores / np.sqrt(self.variances(rows, order, scores)))

    def to_state(self) -> dict[str, Any]:
        own = {name: getattr(self, name).copy() for name in ("sizes", "means", "draws", "noise")}
        return super().to_state() | own | {"n_recorded": self.n_recorded, "digest": self.digest}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        n_outputs, n_seen, width = self.parameters.shape
        self.n_recorded, self.digest = int(state["n_recorded"]), int(state["digest"])
        n_windows = -(-self.n_recorded // self._window_length(self.n_recorded))
        shape = (n_windows, n_outputs, n_seen + 1, width)
        self.means = stored_array(state, "means", np.float32, shape)
        self.draws = stored_array(state, "draws", np.float16, shape)
        self.noise = stored_array(state, "noise", np.float64, (n_windows,))
        self.sizes = stored_array(state, "sizes", np.float64, (n_seen,))
        require(
            n_windows and (self.sizes >= 1).all() and (self.noise > 0).all(), "a scale is wrong"
        )


def _latent(
    scores: np.ndarray, is_class: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each row's hidden value: normal about its score, and of the sign that its class says.

    A row of weight W stands for the mean of W such values, so its deviation shrinks by sqrt(W).
    """
    signs = np.where(is_class, 1.0, -1.0)
    margins = signs * scores
    log_mass = log_ndtr(margins)
    draws = -ndtri_exp(log_mass - rng.standard_exponential(len(scores)))
    means = np.exp(-(margins**2) / 2 - log_mass) / np.sqrt(2 * np.pi)
    return scores + signs * (means + (draws - means) / np.sqrt(weights))
