"""The pilot: a small trial booster that tries out encodings before the real one is fitted."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._data.dataset import Dataset
from ..._data.encoded import ColumnTable
from ..._loss.objective import Objective
from ...tree._binning import bin_table
from ...tree._rules import GrowthRules
from .._bound_loss import BoundLoss
from .._linear_start import terms_of
from .._round import RoundParams, Rounds
from .._shard import LocalShard

N_ROUNDS, N_BINS, MOST_LEAVES = 20, 63, 16
LEAST_EVIDENCE = 2.5  # in standard errors


class Pilot(NamedTuple):
    """The first three have a row for each outcome."""

    scores: np.ndarray
    derivatives: np.ndarray
    errors: np.ndarray  # after each round: squared, on the rows that it was not fitted on
    gains: np.ndarray  # by column
    start: np.ndarray | None  # the scores of its linear start

    @classmethod
    def fit(
        cls,
        X: ColumnTable,
        n_categories: Mapping[int, int],
        encoded: list[int],
        outcomes: np.ndarray,
        classifies: bool,
        is_validation: np.ndarray,
        n_threads: int,
        rival: "Pilot | None" = None,
    ) -> "Pilot":
        """A `rival` has the same encodings. Once this one is clearly behind it, it is returned.

        Sets of many categories are slow to search, and those that help do so from the first round.
        """
        objective = Objective("log_loss", 2) if classifies else Objective("squared_error")
        # Large trees would learn a few rows by heart, and leave no residual for a cross to explain.
        n_leaves = min(max(round(math.sqrt(X.shape[0]) / 6), 4), MOST_LEAVES)
        params = RoundParams(GrowthRules(None, n_leaves, 1e-3, l2=10.0), learning_rate=0.35)
        bins = bin_table(X, None, None, n_categories, N_BINS, n_threads)
        scores, derivatives = np.empty(outcomes.shape), np.empty((*outcomes.shape, 2))
        tested, weights = np.flatnonzero(is_validation), 1.0 - is_validation
        errors = np.empty((len(outcomes), N_ROUNDS, len(tested)))
        gains, start = np.zeros(X.shape[1]), rival and rival.start
        for k, outcome in enumerate(outcomes):
            values = (outcome > 0).astype(float) if classifies else outcome.copy()
            data = Dataset(X, values, weights)
            if len(outcomes) == 1 and not rival:
                start = _linear_start(objective, encoded, data, gains, n_threads)
            bound = BoundLoss(objective, data.replace(offset=start), n_threads=n_threads)
            shard = LocalShard(params, bins, bound)
            rounds = Rounds(shard, objective, params)
            rounds.begin(objective.constant_scores(values, None))
            for index in range(N_ROUNDS):
                nodes = rounds.grow(index)[0][0].nodes
                gains += np.bincount(nodes["column"], nodes["gain"], len(gains))
                predicted = (expit if classifies else np.asarray)(shard.scores[0, tested])
                errors[k, index] = np.square(predicted - values[tested])
                if rival and _is_lower(rival.errors[: k + 1, index], errors[: k + 1, index]):
                    return rival
            scores[k] = shard.scores
            bound.on(Dataset(None, values)).derivatives(scores[k, None], 0, True, derivatives[k])
        return cls(scores, derivatives, errors, gains, start)

    def beats(self, other: "Pilot") -> bool:
        return _is_lower(self.errors[:, -1], other.errors[:, -1])


def _linear_start(
    objective: Objective, encoded: list[int], data: Dataset, gains: np.ndarray, n_threads: int
) -> np.ndarray | None:
    """The scores to start from. What each column explains is added to `gains`."""
    start = np.zeros(len(data.y))
    for term in (terms := terms_of(objective, encoded, data, slice(None), n_threads)):
        start += (scores := term.scores())
        gains[term.column] += np.square(scores).sum() / (5 if objective.n_classes else 1)
    return start[:, None] if terms else None


def _is_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    leads = (others - errors).sum(axis=0)
    return bool(leads.sum() > LEAST_EVIDENCE * np.sqrt((leads**2).sum()))
