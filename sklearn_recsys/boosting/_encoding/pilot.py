"""The pilot: a small trial booster that tries out encodings before the real one is fitted."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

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
    errors: np.ndarray  # squared, on the rows that it was not fitted on
    gains: np.ndarray  # by column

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
    ) -> "Pilot":
        objective = Objective("log_loss", 2) if classifies else Objective("squared_error")
        # Large trees would learn a few rows by heart, and leave no residual for a cross to explain.
        n_leaves = min(max(round(math.sqrt(X.shape[0]) / 6), 4), MOST_LEAVES)
        params = RoundParams(GrowthRules(None, n_leaves, 1e-3, l2=10.0), learning_rate=0.35)
        bins = bin_table(X, None, None, n_categories, N_BINS, n_threads)
        scores, derivatives = np.empty(outcomes.shape), np.empty((*outcomes.shape, 2))
        gains, weights = np.zeros(X.shape[1]), 1.0 - is_validation
        for outcome, own, pairs in zip(outcomes, scores[:, None], derivatives, strict=True):
            values = (outcome > 0).astype(float) if classifies else outcome.copy()
            data = Dataset(X, values, weights)
            if len(outcomes) == 1 and (terms := terms_of(objective, encoded, data, slice(None))):
                data = data.replace(offset=np.sum([term.scores() for term in terms], 0)[:, None])
                for term in terms:
                    gains[term.column] += np.square(term.scores()).sum() / (5 if classifies else 1)
            bound = BoundLoss(objective, data, n_threads=n_threads)
            shard = LocalShard(params, bins, bound)
            rounds = Rounds(shard, objective, params)
            rounds.begin(objective.constant_scores(values, None))
            for index in range(N_ROUNDS):
                nodes = rounds.grow(index)[0][0].nodes
                gains += np.bincount(nodes["column"], nodes["gain"], len(gains))
            own[:] = shard.scores
            bound.on(Dataset(None, values)).derivatives(own, 0, True, pairs)
        return cls(scores, derivatives, derivatives[:, is_validation, 0] ** 2, gains)

    def beats(self, other: "Pilot") -> bool:
        leads = (other.errors - self.errors).sum(axis=0)
        return bool(leads.sum() > LEAST_EVIDENCE * np.sqrt((leads**2).sum()))
