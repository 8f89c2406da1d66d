"""Leads the output of FieldHasher and LeafEncoder back to the raw columns."""

from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data.encoded import as_matrix
from .._data.fields import attached_fields
from .._data.table import is_records, read_columns
from ..boosting import LeafEncoder
from ..linear._model import LinearModel
from ..preprocessing import FieldHasher
from ..preprocessing._naming import feature_names
from ._pipelines import Input, Part
from ._term_contributions import term_contributions
from ._tree_contributions import Output, game_of

MAX_FIELDS = 256  # an entry's field is kept in a byte
LEAVES = "(leaves)"


def hashed_fields(part: Part, raw: Any) -> tuple[list[list[str]], np.ndarray]:
    """The raw columns of each field, which are several for a cross, and each entry's field."""
    names, entry_fields = attached_fields(part.matrix) or ([], np.empty(0, np.uint8))
    if len(names) > MAX_FIELDS:
        raise ValueError(
            f"FieldHasher keeps track of {MAX_FIELDS} columns and crosses, and X has "
            f"{len(names):,}. Pass pipeline[-1] and the hashed matrix instead."
        )
    keys = chain(*raw) if is_records(raw) else read_columns(raw).names
    crosses = part.encoder._crosses(map(str, keys))
    return [*map(list, crosses), *([name] for name in names[len(crosses) :])], entry_fields


def feature_name(
    given: Input, rows: Iterable[int], column: int, *, quotes_cells: bool = False
) -> str:
    """The name that most of these rows give to a column of the model's input, which they hold."""
    part = next(part for part in given.parts if column < part.columns.stop)
    column -= part.columns.start
    if not isinstance(part.encoder, FieldHasher):
        return part.encoder.get_feature_names_out()[column]
    names = (
        feature_names(part.encoder, row, column, quotes_cells) for row in _records(given.raw, rows)
    )
    return mode(chain.from_iterable(names))


def _records(raw: Any, rows: Iterable[int]) -> list[dict[str, Any]]:
    if is_records(raw):
        return [{str(key): cell for key, cell in raw[row].items()} for row in rows]
    columns = read_columns(raw).columns
    return [{str(column.name): column.cell(row) for column in columns} for row in rows]


def _raw_names(given: Input) -> list[str] | None:
    """As FieldHasher knows them. A sparse matrix, which it never gets, may be too wide for any."""
    if not is_records(given.raw):
        return None if sp.issparse(given.raw) else list(map(str, read_columns(given.raw).names))
    known = [
        name for part in given.parts for name in getattr(part.encoder, "feature_names_in_", ())
    ]
    return list(dict.fromkeys(map(str, chain(known, *given.raw))))


def raw_contributions(estimator: Any, given: Input) -> tuple[list[str] | None, Iterator[Output]]:
    """An FM lets leaves meet each other and the rest, so theirs stay together in a last column."""
    is_linear = isinstance(estimator._model, LinearModel)
    has_leaves = any(isinstance(part.encoder, LeafEncoder) for part in given.parts)
    raw_names, added = _raw_names(given), [LEAVES] * (has_leaves and not is_linear)
    names = (raw_names or []) + added
    shape = given.X.shape[0], len(names) if raw_names is not None else given.raw.shape[1]

    def outputs() -> Iterator[Output]:
        weights = estimator._model.coefficients() if has_leaves and is_linear else None
        for k, (baselines, values) in enumerate(term_contributions(estimator, given.X)):
            total = sp.csr_array(shape)
            for part in given.parts:
                if isinstance(part.encoder, FieldHasher):
                    total += _of_hasher(part, given.raw, values[:, part.columns], names)
                elif weights is not None:
                    shifts, shares = _of_leaves(part, weights[k], given.raw, names, shape)
                    baselines, total = baselines + shifts, total + shares
                else:
                    places = np.arange(shape[0]), np.full(shape[0], shape[1] - 1)
                    total += sp.csr_array((values[:, part.columns].sum(axis=1), places), shape)
            yield baselines, total if raw_names is None else total.toarray()

    is_named = added or is_records(given.raw) or hasattr(given.raw, "columns")
    return names if is_named else None, outputs()


def _of_hasher(part: Part, raw: Any, values: Any, names: list[str]) -> Any:
    fields, entry_fields = hashed_fields(part, raw)
    sharing = sp.lil_array((len(fields), len(names)))
    positions = {name: j for j, name in enumerate(names)}
    for field, members in enumerate(fields):
        for name in positions.keys() & members:
            sharing[field, positions[name]] = members.count(name) / len(members)
    shape = values.shape[0], len(fields)
    return sp.csr_array((values.data, entry_fields, values.indptr), shape) @ sharing.tocsr()


def _of_leaves(
    part: Part, weights: np.ndarray, raw: Any, names: list[str], shape: tuple[int, int]
) -> Output:
    """Weights on leaves make a new forest, whose Shapley values are by raw column."""
    booster, leaves = part.encoder.estimators_[0], part.encoder._model
    X, weights = booster._encode(raw), weights[part.columns] * part.weight
    first_leaves = part.matrix.indices[part.matrix.indptr[:-1]]
    folds = np.searchsorted([columns[-1] for columns in leaves.columns], first_leaves)
    baselines, total, places = np.empty(shape[0]), sp.csr_array(shape), None
    if is_records(raw):  # which may have other keys too
        positions = {name: j for j, name in enumerate(names)}
        places = np.array([positions[str(key)] for key in booster.feature_names_in_])
    for fold in np.unique(folds):
        model, rows = leaves.models[fold], np.flatnonzero(folds == fold)
        game = game_of(model, booster.n_features_in_)
        extended = model.encoding.extend(as_matrix(X, rows))
        baselines[rows], values = game.play(extended, weights[leaves.columns[fold]], booster.n_jobs)
        found = sp.coo_array(values)
        columns = found.col if places is None else places[found.col]
        total += sp.csr_array((found.data, (rows[found.row], columns)), shape)
    return baselines, total
