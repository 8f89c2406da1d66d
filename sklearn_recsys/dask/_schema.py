"""The columns and categories of all partitions together."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from distributed import Client

from .._data.dataset import Dataset
from .._data.values import Category
from ..boosting._booster import Booster
from ..tree._schema import Schema
from ._counts import Count, count, find_all_classes, unfitted_copy
from ._partitions import Partitions
from ._tasks import compute, reduced, shared


class Columns(NamedTuple):
    attributes: dict[str, Any]
    categories: dict[int, set[Category]]
    always_categorical: set[int]
    times: set[int]


Look = tuple[list[Count | None], Columns | None]  # at a run of partitions


def _look(batch: Dataset, booster: Booster, known: list[int] | None) -> Look:
    """`known` lists the categorical columns, or is None to find them."""
    booster = copy(booster)
    table = booster._read(batch.X, reset=not hasattr(booster, "n_features_in_"))
    schema = booster._new_schema(table) if known is None else Schema({j: [] for j in known})
    categories = {j: set(values) for j, values in schema.extended(table).categories.items()}
    columns = Columns(_column_attributes(booster), categories, set(categories), set(schema.times))
    return [count(batch.replace(X=table), booster)], columns


def _column_attributes(booster: Booster) -> dict[str, Any]:
    names = ("n_features_in_", "feature_names_in_")
    return {name: getattr(booster, name) for name in names if hasattr(booster, name)}


def _joined(looks: list[Look | None]) -> Look:
    counts, columns = zip(*(look or ([None], None) for look in looks), strict=True)
    return [count for run in counts for count in run], _union(columns)


def _union(parts: Sequence[Columns | None]) -> Columns | None:
    found = [part for part in parts if part]
    if not found:
        return None
    categories: dict[int, set[Category]] = {}
    for part in found:
        for j, values in part.categories.items():
            categories.setdefault(j, set()).update(values)
    always = set.intersection(*(part.always_categorical for part in found))
    return Columns(found[0].attributes, categories, always, set().union(*(p.times for p in found)))


def learn_schema(
    booster: Booster, client: Client, partitions: Partitions
) -> tuple[Schema, list[Count | None]]:
    """Record the columns and the classes, unless the booster is resumed. Count the rows too."""
    is_resumed = booster.__sklearn_is_fitted__()
    known = list(booster._model.schema.categories) if is_resumed else None
    blank = unfitted_copy(booster)
    vars(blank).update(_column_attributes(booster))
    times: set[int] = set()
    while True:
        looks = partitions.tasks(_look, shared(blank), known)
        ((counts, columns),) = compute(client, reduced(_joined, looks))
        find_all_classes(booster, counts)
        known = sorted(columns.categories)
        times |= columns.times
        if columns.always_categorical == set(known):  # or some partitions had no text there
            break
    if is_resumed:
        schema = booster._model.schema
    else:
        booster.__dict__.update(columns.attributes)
        schema = Schema({j: [] for j in known}, times.difference(known))
    return schema.including(columns.categories), counts
