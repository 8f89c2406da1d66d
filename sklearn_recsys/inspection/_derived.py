"""A split on a target encoding, as rules about the user's own values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.values import Category
from ..boosting._encoding.tables import EncodingTable
from ..boosting._model import BoostedModel
from ..tree._schema import MISSING
from ._names import set_of, shown


class Derived(NamedTuple):
    """A column of a table's quantized values, and what it measures."""

    table: EncodingTable
    position: int
    measure: str

    def rules(
        self,
        threshold: float,
        names: dict[int, str],
        categories: dict[int, list[Category]],
        max_categories: int | None,
    ) -> Iterator[str]:
        """What the table lacks is encoded as 0, so only the other side can be listed."""
        columns, encoded, quantized = self.table[:3]
        unlisted_side = int(threshold < 0)
        chosen = np.flatnonzero((quantized[:, self.position] > threshold) != unlisted_side)
        is_categorical = [j in categories for j in columns]
        is_missing = np.where(is_categorical, encoded[chosen] == MISSING, np.isnan(encoded[chosen]))
        lists_missing = is_missing.all(axis=1)
        # A shortened list still tells where missing values go, and then the commonest values.
        first = chosen[np.lexsort((-quantized[chosen, 0], ~lists_missing))[:max_categories]]
        values = [_values(encoded[first, i], categories.get(j)) for i, j in enumerate(columns)]
        subject, or_missing = ", ".join(shown(names[j]) for j in columns), ""
        if len(columns) > 1:
            subject, members = f"({subject})", set_of(list(zip(*values, strict=True)), len(chosen))
        else:
            members = set_of(values[0], len(chosen))
            or_missing = "" if lists_missing.any() else " or missing"
        for side, size in enumerate(("low", "high")):
            test = f"not in {members}{or_missing}" if side == unlisted_side else f"in {members}"
            yield f"{subject} {test} [{size} {self.measure}]"


def _values(encoded: np.ndarray, categories: list[Category] | None) -> list[Any]:
    """None is a missing value. Training never meets an unseen one, so no table holds that."""
    if categories is not None:
        return [None if code == MISSING else categories[int(code)] for code in encoded.tolist()]
    return [None if x != x else int(x) if x.is_integer() else x for x in encoded.tolist()]


def derived_columns(model: BoostedModel) -> Iterator[Derived]:
    mean = "share of one class" if model.objective.n_classes > 2 else "mean target"
    for table in model.encoding.tables:
        for position in range(table.quantized.shape[1]):
            yield Derived(table, position, mean if position else "count")
