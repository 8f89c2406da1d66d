"""What the solvers that sweep over all rows at once share: ALS and MCMC.

Beside the keys of `_online/model.py`, they store the current solution or sample: `intercepts`, and
`parameters`, which holds each feature's weight and then its factors.
"""

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.blocks import blocks
from .._core.rows import Rows
from .._core.stored import stored_array, stored_columns
from .._data.duplicates import WeightedRows
from .._online.model import IterativeModel
from ._parameters import FMParameters, check_model_fits
from ._runs import exclusive_runs
from ._sweep import Sweeper

OVERFLOWED = "Training overflowed. Scale the features, y and the weights to about 1."
ERROR, PRECISION, SUMS = range(3)  # columns of a cache, as in _sweep.pyx


class Prior(NamedTuple):
    """The penalty on `size * parameter - center`, for a weight and each of its factors."""

    groups: np.ndarray  # by feature
    penalties: np.ndarray  # by group and parameter
    centers: np.ndarray
    sizes: np.ndarray  # by feature


class BatchFM(IterativeModel):
    """`parameters` is by output and seen feature: the weight, then the factors."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seen = np.empty(0, np.int64)
        self.intercepts = np.full(self.objective.n_outputs, self.units.center)
        self.parameters = np.empty((self.objective.n_outputs, 0, 1 + self.settings["n_factors"]))
        self._fm_parameters: FMParameters | None = None

    @property
    def steps_per_entry(self) -> int:
        return self.objective.n_outputs * self.parameters.shape[2]

    @abstractmethod
    def _sweeps(self, problem: "Problem", data: WeightedRows, row_size: float) -> Iterator[float]:
        """`row_size` is the mean number of non-zeros. The more, the less each may contribute."""

    def _adopt(
        self, seen: np.ndarray, used: np.ndarray, sizes: np.ndarray, n_rows: int
    ) -> np.ndarray:
        """Grow to `seen`, and draw factors for the new features. Return where the old ones lie.

        `used` holds the positions of those in the data, and `sizes` has an entry for all.
        """
        n_outputs, _, width = self.parameters.shape
        n_bytes = 8 * n_outputs * width * (3 * len(seen) + 2 * n_rows)
        check_model_fits(n_bytes, len(seen), width - 1)
        parameters = np.zeros((n_outputs, len(seen), width))
        spread = self.settings["init_scale"] * np.sqrt(self.units.score) / sizes[used, None]
        normals = np.random.default_rng(self.seed).normal(size=(n_outputs, len(used), width - 1))
        parameters[:, used, 1:] = spread * normals
        old = np.searchsorted(seen, self.seen)
        parameters[:, old] = self.parameters
        self.seen, self.parameters = seen, parameters
        return old

    def epochs(
        self, rows: Rows, data: WeightedRows, shuffle: bool, n_threads: int
    ) -> Iterator[float]:
        X = sp.csr_array(rows.matrix[data.rows], dtype=np.float64)
        X.eliminate_zeros()
        columns = np.sort(Rows(X).used_columns())
        seen = np.union1d(self.seen, columns)
        position_of = np.zeros(self.n_features, np.int32)  # a sort would keep Ctrl-C waiting
        position_of[seen] = np.arange(len(seen))
        X = sp.csr_array((X.data, position_of[X.indices], X.indptr), (X.shape[0], len(seen)))
        sizes = np.ones(len(seen))
        np.maximum.at(sizes, X.indices, np.abs(X.data))
        if sizes.max(initial=1) > 1e30:
            raise ValueError(
                "X holds values past 1e30, whose products overflow. Scale the features."
            )
        self._adopt(seen, position_of[columns], sizes, X.shape[0])
        row_size = max(2.0, np.average(np.diff(X.indptr), weights=data.weights))
        problem = Problem(self, X, n_threads)
        if data.offset is not None:
            problem.scores += data.offset.T
        for loss in self._sweeps(problem, data, row_size):
            if not (np.isfinite(loss) and np.isfinite(self.parameters).all()):
                raise ValueError(OVERFLOWED)
            self.n_epochs += 1
            self._fm_parameters = None
            yield loss

    def parameters_of(self, intercepts: np.ndarray, parameters: np.ndarray) -> FMParameters:
        slots = np.zeros(self.n_features, np.int32)
        slots[self.seen] = np.arange(1, len(self.seen) + 1)
        table = np.zeros((len(self.seen) + 1, len(parameters), 1, parameters.shape[2]))
        table[1:, :, 0] = parameters.swapaxes(0, 1)
        return FMParameters(
            slots, intercepts, table[:, :, 0, 0], table[..., 1:], np.ones(len(table))
        )

    def _new_fm_parameters(self) -> FMParameters:
        return self.parameters_of(self.intercepts.copy(), self.parameters)

    def fm_parameters(self) -> FMParameters:
        self._fm_parameters = self._fm_parameters or self._new_fm_parameters()
        return self._fm_parameters

    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        self.fm_parameters().score(rows, order, scores)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "seen": self.seen.astype(np.uint32),
            "intercepts": self.intercepts.copy(),
            "parameters": self.parameters.copy(),
        }

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        n_outputs, _, width = self.parameters.shape
        self.seen = stored_columns(state, self.n_features)
        self.intercepts = stored_array(state, "intercepts", np.float64, (n_outputs,))
        shape = (n_outputs, len(self.seen), width)
        self.parameters = stored_array(state, "parameters", np.float64, shape)


class Problem:
    """Weighted least squares for each output of a model, on targets that may change.

    `scores` is by output and row, and is kept up to date. So are the weighted sums of the errors
    and of their squares, for the output and the targets that `set_targets` was last given.
    """

    def __init__(self, model: BatchFM, X: Any, n_threads: int) -> None:
        self.model = model
        self.digest = zlib.crc32(X.data, zlib.crc32(X.indices.astype(np.int32)))
        n_outputs, n_seen, width = model.parameters.shape
        self.runs = np.append(exclusive_runs(Rows(X), np.arange(X.shape[0])), n_seen)
        self.steps_per_run = 4 * width * X.nnz / (len(self.runs) - 1)
        self.sweeper = Sweeper(X.tocsc(), self.runs, width - 1, n_threads)
        self.caches = np.zeros((n_outputs, X.shape[0], SUMS + width - 1))
        self.scores = np.empty((n_outputs, X.shape[0]))
        squares = X.power(2)
        for k, parameters in enumerate(model.parameters):
            factors = parameters[:, 1:]
            self.caches[k, :, SUMS:] = sums = X @ factors
            pairs = np.einsum("if,if->i", sums, sums) - squares @ (factors**2).sum(axis=1)
            self.scores[k] = model.intercepts[k] + X @ parameters[:, 0] + pairs / 2

    def set_targets(self, output: int, targets: np.ndarray, weights: np.ndarray) -> None:
        """Choose what the next sweeps fit."""
        cache, errors = self.caches[output], self.scores[output] - targets
        cache[:, ERROR], cache[:, PRECISION] = errors, weights
        self.output, self.targets, self.total_weight = output, targets, weights.sum()
        self.shift, self.summed_errors = 0.0, np.einsum("i,i", weights, errors)
        self.squared_errors = np.einsum("i,i,i", weights, errors, errors)

    def sweep(
        self, prior: Prior, precision: float = 1.0, rng: np.random.Generator | None = None
    ) -> None:
        """Minimize over each parameter in turn or, with `rng`, draw it from its conditional."""
        model, output = self.model, self.output
        parameters, cache = model.parameters[output], self.caches[output]
        if model.settings["fit_intercept"]:
            change = -self.summed_errors / self.total_weight
            change += rng.normal() / np.sqrt(precision * self.total_weight) if rng else 0.0
            model.intercepts[output] += change
            self.shift += change
        noise = rng.standard_normal(parameters.shape) if rng else None
        for runs in blocks(len(self.runs) - 1, self.steps_per_run / 8):
            self.sweeper.sweep(
                runs.start, runs.stop, parameters, *prior, noise, precision, self.shift, cache
            )
        self.summed_errors, self.squared_errors = self.sweeper.write_scores(
            cache, self.shift, self.targets, self.scores[output]
        )
