"""From raw columns to a `Model`: encode them, train the FM, and reduce it to embeddings."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from ..._base.callbacks import Reporter
from ..._base.supervised import shifted
from ..._core.rows import Rows
from ..._data.column import Column
from ..._data.dataset import Dataset
from ..._data.duplicates import WeightedRows, merge_duplicates, row_hashes
from ..._data.targets import class_factors
from ..._loss.objective import Objective
from ...fm._implicit import fit_implicit, l2_factors_of
from .._ids import Ids, id_entries
from .._interactions import Interactions, Pairs
from .._lists import Lists
from .._side_tables import SideTable
from .features import Features
from .model import IMPLICIT, Model
from .side import Side, embed, join

MAX_IDS_FOR_PRIOR = 20_000
MAX_BACKGROUND = 2048
FEATURE_SCALE = 0.5  # with implicit feedback; at 1, shared features drown what the ids learn


class Encoded(NamedTuple):
    """One side before training. `side_features` has a row for each id."""

    ids: Ids
    codes: np.ndarray  # by row of X
    support: np.ndarray
    features: Features
    side_features: Any

    @classmethod
    def of(cls, column: Column, table: SideTable, weights: np.ndarray, role: str) -> "Encoded":
        ids = Ids.among(id_entries(column, role).values)
        if table.ids and ids.codes_of(table.ids).max() < 0:
            raise ValueError(
                f"No id of {role}_features is in X. They look like {table.ids[0]!r}, and those of "
                f"X like {ids.values[0]!r}. Check the table's id column."
            )
        ids.extend(ids.unknown_among(table.ids))
        codes, n_rows = ids.encode(column, role), len(table.ids)
        # A value that one row alone has, such as a title, says no more than the id.
        features = Features.learn(table.columns, np.ones(n_rows), min_rows=2)
        rows = np.full(len(ids), -1)
        rows[ids.codes_of(table.ids)] = np.arange(n_rows)
        side_features = Lists(features.encode(table.columns, n_rows)).take(
            rows, sum(features.widths)
        )
        return cls(ids, codes, np.bincount(codes, weights, len(ids)), features, side_features)

    @property
    def widths(self) -> list[int]:
        return [len(self.ids), *self.features.widths]

    def design(self) -> Any:
        return _beside(sp.identity(len(self.ids), format="csr"), self.side_features)

    def side(self, parameters: np.ndarray, interacts: bool) -> Side:
        own = parameters[: len(self.ids)]
        self.features.parameters = parameters[len(self.ids) :].copy()
        trained = np.flatnonzero(self.support)
        sample = trained[:: 1 + len(trained) // MAX_IDS_FOR_PRIOR]
        mean = own[sample].mean(axis=0)
        # Ids with few rows were shrunk to the mean, so those with many show the spread better.
        shares = self.support[sample] / self.support[sample].sum()
        deviations = np.vstack(
            [(own[sample] - mean) * np.sqrt(shares)[:, None], mean / len(sample)]
        )
        own[self.support == 0] = mean
        embeddings = join(
            own, embed(self.side_features, self.features.parameters, interacts), interacts
        )
        return Side(
            self.ids,
            embeddings,
            self.support,
            self.features,
            Lists(self.side_features),
            cold_start=embeddings[sample].mean(axis=0),
            prior_mean=mean,
            prior_root=np.array(np.linalg.qr(deviations, "r")).T.copy(),
            background=np.empty((0, len(mean))),
        )


class Training:
    """The FM's columns are the users, their features, the context, and then the items'."""

    def __init__(
        self,
        raw: Interactions,
        weights: np.ndarray,
        tables: list[SideTable],
        id_columns: tuple[int, int],
    ) -> None:
        self.weights, self.id_columns = weights, id_columns
        self.users = Encoded.of(raw.users, tables[0], weights, "user")
        self.items = Encoded.of(raw.items, tables[1], weights, "item")
        self.context = Features.learn(raw.context, weights, min_rows=1)
        context = self.context.encode(raw.context, len(weights))
        self.pairs = Pairs(self.users.codes, self.items.codes, context)

    def with_targets(
        self, fm: Any, given: Dataset, targets: np.ndarray, reporter: Reporter
    ) -> Model:
        """`given.y` is as the user gave it, and `targets` holds numbers or the codes of classes."""
        users, items, context = self.pairs
        if fm.solver == "mcmc" and isinstance(fm.feature_groups, str):
            widths = self.users.widths + self.context.widths + self.items.widths
            fm.feature_groups = np.repeat(np.arange(len(widths)), widths)
        reporter.fit_inner(
            fm,
            _beside(self.users.design()[users], context, self.items.design()[items]),
            given.y,
            self.weights,
            groups=given.groups,
            time=given.time,
            offset=given.offset,
        )
        objective = fm._model.objective
        parameters = np.column_stack([fm.coef_.ravel(), fm.factors_])
        model = self._model(objective, parameters, float(fm.intercept_[0]))
        if objective.n_classes:
            model.precisions = np.ones(2)
            if fm.class_weight is not None:
                codes = targets.astype(np.intp)
                model.precisions = class_factors(fm.class_weight, fm.classes_, codes, self.weights)
        elif objective.kind.link == "identity":
            model.precisions /= self._noise(
                objective, shifted(model.scores(self.pairs), given.offset)[:, 0], targets
            )
        return model

    def _noise(self, objective: Objective, scores: np.ndarray, targets: np.ndarray) -> float:
        errors = np.stack([scores, np.full_like(scores, targets.mean())]) - targets
        errors = errors.clip(-objective.loss().delta, objective.loss().delta)
        left, total = np.average(errors**2, axis=1, weights=self.weights)
        return max(left, total / 100) or 1.0  # an FM that fits its rows exactly is not exact

    def with_implicit_feedback(
        self, fm: Any, n_negatives: int, reporter: Reporter
    ) -> tuple[Model, np.ndarray]:
        users, items, context = self.pairs
        queries, asking = self.users.design(), users
        if context.shape[1]:
            queries, asking = _beside(queries[users], context), np.arange(len(users))
        first_item = queries.shape[1]
        catalogue = _widened(self.items.design(), first_item, 0)
        queries = _widened(queries, 0, sum(self.items.widths))
        interactions = WeightedRows(asking, items, self.weights)
        interactions = merge_duplicates(interactions, row_hashes(Rows(queries), interactions))[0]
        scales = np.full(queries.shape[1], FEATURE_SCALE)
        scales[: len(self.users.ids)] = scales[first_item:][: len(self.items.ids)] = 1
        scaled = [_scaled(matrix, scales) for matrix in (queries, catalogue)]
        parameters, losses = fit_implicit(
            fm, scaled[0], scaled[1], interactions, n_negatives, reporter
        )
        parameters *= scales[:, None]
        rng = np.random.default_rng(fm._draw_seed())
        rows, counts = _sample(interactions.weights, rng)
        sampled = queries[interactions.rows[rows]] @ parameters
        model = self._model(IMPLICIT, parameters, 0.0)
        model.precisions *= l2_factors_of(fm, n_negatives)
        _set_backgrounds(model, sampled, counts, rng)
        return model, losses

    def _model(self, objective: Objective, parameters: np.ndarray, intercept: float) -> Model:
        bounds = np.cumsum([sum(self.users.widths), sum(self.context.widths)])
        of_users, of_context, of_items = np.split(parameters, bounds)
        self.context.parameters = of_context.copy()
        users = self.users.side(of_users, objective != IMPLICIT)
        items = self.items.side(of_items, objective != IMPLICIT)
        shape = len(users.ids), len(items.ids)
        seen = sp.csr_array((np.ones(len(self.weights), bool), self.pairs[:2]), shape)
        return Model(
            objective,
            self.id_columns,
            users,
            items,
            self.context,
            Lists(seen),
            intercept,
            np.ones(1),
        )


def _set_backgrounds(
    model: Model, queries: np.ndarray, n_interactions: np.ndarray, rng: np.random.Generator
) -> None:
    """A fold-in weighs its positives against these samples, in place of every user or item.

    A sum of exp(score) over the items' background estimates that over all items. Over the users'
    background, it estimates how often an item would have been chosen.
    """
    items, counts = _sample(model.items.support, rng)
    negatives = model.items.embeddings[items]
    negatives[:, 0] += np.log(counts / model.items.support[items])
    parts = np.array_split(queries[:, 1:], 1 + len(queries) // 16)  # that stay in the cache
    totals = np.hstack(
        [logsumexp(part @ negatives[:, 1:].T + negatives[:, 0], axis=1) for part in parts]
    )
    queries[:, 0] = np.log(n_interactions) - totals
    model.users.background, model.items.background = queries, negatives


def _sample(weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some positions, and the weight that each stands for."""
    if np.count_nonzero(weights) <= MAX_BACKGROUND:
        return np.flatnonzero(weights), weights[weights > 0]
    totals = weights.cumsum()
    step = totals[-1] / MAX_BACKGROUND
    drawn = np.searchsorted(totals, step * (np.arange(MAX_BACKGROUND) + rng.uniform(0.01, 0.99)))
    positions, counts = np.unique(drawn, return_counts=True)
    return positions, counts * step


def _beside(*matrices: Any) -> Any:
    return sp.csr_array(sp.hstack(matrices, format="csr"))


def _scaled(matrix: Any, scales: np.ndarray) -> Any:
    data = matrix.data * scales[matrix.indices]
    return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _widened(matrix: Any, before: int, after: int) -> Any:
    shape = matrix.shape[0], before + matrix.shape[1] + after
    return sp.csr_array((matrix.data, matrix.indices + before, matrix.indptr), shape)
