"""The graphs of the recommenders that score by a dot product, from a user to the best items."""

from typing import Any

import numpy as np

from .._core import parameters as accepts
from .._data.values import category_of
from ..recommend import ImplicitALS, Recommender
from ..recommend._fm.features import Field
from ..recommend._fm.model import Model
from ..recommend._ids import Ids
from ..recommend._requests import is_nested, query_columns
from ._categories import MISSING_INTEGER, can_hold, codes_of, type_for
from ._declaration import input_names
from ._graph import INTEGER, NUMBER, STRING, Tensor, text
from ._outputs import means
from ._rows import Block
from ._writer import Writer

RECOMMENDERS = ImplicitALS, Recommender


def write_lists(
    writer: Writer,
    estimator: Any,
    users: Any,
    k: int = 10,
    exclude_seen: bool = True,
    min_support: float = 0,
    candidates: Any = None,
) -> None:
    """The arguments are those of `recommend`."""
    accepts.BOOLEAN.check("exclude_seen", exclude_seen)
    if is_nested(candidates):
        raise ValueError("A graph has one list of candidates for all users. Pass a flat list.")
    chosen = estimator._candidates(k, min_support, candidates)
    if not len(chosen):
        raise ValueError("No item is left to recommend. Lower min_support, or add candidates.")
    model = estimator._model
    user, context = _declare(writer, estimator, users)
    # Tables by user have a row in front for all unknown users.
    rows = (_codes(user, model.user_ids) + 1).apply("Max", 0).reshape([-1])
    if isinstance(estimator, Recommender):
        queries, items = _fm_queries(model, rows, context), model.item_vectors(chosen)
    else:
        queries, items = _als_vectors(estimator, rows, chosen)
    scores = queries @ items.T
    if exclude_seen:
        scores = _without(
            model.seen_by(np.arange(-1, len(model.user_ids)))[:, chosen], rows, scores
        )
    k = int(min(k, len(chosen)))
    scores, places = scores.top_k([k])
    is_past_end = scores.equals(-np.inf)
    ids, filler = _item_ids(estimator.item_ids_[chosen])
    writer.output("items", ids.dtype, [k], is_past_end.where(filler, places.rows_of(ids)))
    if isinstance(estimator, Recommender):
        scores = is_past_end.where(-np.inf, means(model.objective, scores))
    writer.output("scores", NUMBER, [k], scores)


def _declare(writer: Writer, estimator: Any, users: Any) -> tuple[Block, dict[Any, Block]]:
    """An input for the user, and one for each column of the context that the example has."""
    estimator._queries(users)
    names, (user, item) = estimator._names(), estimator._model.id_columns
    examples = query_columns(users, names, names[user], names[item])
    ids: dict[Any, Ids | None] = {names[user]: estimator._model.user_ids}
    if isinstance(estimator, Recommender):
        fields = estimator._model.context.fields
        ids |= {field.name: field.categories for field in fields if field.name in examples}
    blocks = {}
    for (name, known), title in zip(ids.items(), input_names(ids), strict=True):
        if examples[name].entries(name).has_lists:
            raise ValueError(
                f"The context column {name!r} holds lists, which cannot be exported to ONNX. Leave "
                "it out of the example, or give each item a column of its own."
            )
        dtype = NUMBER if known is None else type_for(_categories(known), examples[name])
        blocks[name] = Block(writer.input(title, dtype, 1), dtype, 1)
    query = {"names": names, "user": names[user], "item": names[item]}
    writer.metadata |= {"query": query, "columns": list(map(str, blocks))}
    writer.metadata["readings"] = [
        "number" if known is None else "category" for known in ids.values()
    ]
    if not isinstance(estimator, Recommender):
        writer.metadata["ignored"] = [str(name) for name in names if name not in blocks]
    return blocks.pop(names[user]), blocks


def _categories(ids: Ids) -> list[Any]:
    return list(map(category_of, ids.values))


def _codes(column: Block, ids: Ids) -> Tensor:
    return codes_of(column, _categories(ids), column.tensor.name)


def _als_vectors(als: ImplicitALS, rows: Tensor, chosen: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """One more dimension gives unknown users the popularity of the items."""
    users = np.pad(als.user_vectors().astype(np.float32), ((1, 0), (0, 1)))  # they were float32
    users[0, -1] = 1
    items = np.column_stack([als.item_vectors()[chosen], als._model.popularity.shares[chosen]])
    return rows.rows_of(users).cast(np.float64), items


def _fm_queries(model: Model, rows: Tensor, context: dict[Any, Block]) -> Tensor:
    """As `Model.query_vectors`. A vector holds the factors, a 1, and the bias."""
    codes = np.arange(-1, len(model.user_ids))
    queries = rows.rows_of(model.query_vectors(codes, model.encode_context({}, len(codes))))
    parts = np.split(model.context.parameters, np.cumsum(model.context.widths))
    for field, parameters in zip(model.context.fields, parts, strict=False):
        if field.name not in context:
            continue
        table = np.pad(parameters[:, 1:], ((1, 0), (0, 2)))
        places = _places(context[field.name], field).reshape([-1])
        factors = places.rows_of(table)
        if model.has_targets:
            bias = (queries * factors).sum(1) + places.rows_of(np.append(0, parameters[:, 0]))
            queries += factors + bias.with_axes(1) * np.eye(table.shape[1])[-1]
        else:
            queries += factors * (rows >= 1).cast(np.float64).with_axes(1)
    return queries


def _places(column: Block, field: Field) -> Tensor:
    """The feature of each row, counted from 1, or else 0."""
    if field.categories is not None:
        return (_codes(column, field.categories) + 1).apply("Max", 0)
    return column.tensor.apply("IsNaN").where(0, column.tensor.count_below([field.cuts]) + 1)


def _without(seen: Any, rows: Tensor, scores: Tensor) -> Tensor:
    """The items in each user's row of `seen` get the score -inf."""
    graph = rows.graph
    starts = rows.rows_of(seen.indptr[:-1].astype(np.int64)).with_axes(1)
    lengths = rows.rows_of(np.diff(seen.indptr).astype(np.int64)).with_axes(1)
    steps = graph.add("Range", 0, lengths.largest() + 1, 1)
    is_seen = steps < lengths
    items = is_seen.where(starts + steps, -1).rows_of(np.append(seen.indices, 0).astype(np.int32))
    penalties = is_seen.where(-np.inf, 0.0)
    return scores.apply("ScatterElements", items, penalties, axis=1, reduction="add")


def _item_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids in a type of ONNX, and what follows the end of a short list."""
    values = ids.tolist()
    if all(type(value) is int and can_hold(INTEGER, value) for value in values):
        return np.array(values, np.int64), np.array(MISSING_INTEGER)
    if odd := [value for value in values if isinstance(value, float | bytes)]:
        raise ValueError(
            f"The items of a graph are strings or int64, but one is {odd[0]!r}. Make the items "
            "strings, and fit again."
        )
    return np.array(list(map(str, values)), STRING), text("")
