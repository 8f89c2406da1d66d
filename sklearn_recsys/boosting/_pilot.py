"""A small booster that tries out features before the real one is fitted."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._data.encoded import ColumnTable
from .._loss.objective import Objective
from ..tree._binning import bin_table
from ..tree._rules import GrowthRules
from ._recipe import Method, Recipe
from ._rounds import Rounds
from ._targets import Targets

RECIPE = Recipe(Method(GrowthRules(None, 16, 1e-3, l2=10.0), True, False, 1.0), learning_rate=0.35)
N_ROUNDS, N_BINS = 20, 63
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
        outcomes: np.ndarray,
        classifies: bool,
        is_tested: np.ndarray,
        n_threads: int,
    ) -> "Pilot":
        objective = Objective("log_loss", 2) if classifies else Objective("squared_error")
        bins = bin_table(X, None, None, n_categories, N_BINS, n_threads)
        scores, derivatives = np.empty(outcomes.shape), np.empty((*outcomes.shape, 2))
        gains, weights = np.zeros(X.shape[1]), 1.0 - is_tested
        for outcome, own, pairs in zip(outcomes, scores[:, None], derivatives, strict=True):
            values = (outcome > 0).astype(float) if classifies else outcome.copy()
            own[:] = objective.constant_scores(values, None)
            targets = Targets(objective, values, weights, 0.0, 1.0, n_threads)
            rounds = Rounds(RECIPE, bins, targets, own)
            for index in range(N_ROUNDS):
                nodes = rounds.grow(index)[0].nodes
                gains += np.bincount(nodes["column"], nodes["gain"], len(gains))
            Targets(objective, values, None, 0.0, 1.0, n_threads).derivatives(own, 0, True, pairs)
        return cls(scores, derivatives, derivatives[:, is_tested, 0] ** 2, gains)

    def beats(self, other: "Pilot") -> bool:
        leads = (other.errors - self.errors).sum(axis=0)
        return bool(leads.sum() > LEAST_EVIDENCE * np.sqrt((leads**2).sum()))
