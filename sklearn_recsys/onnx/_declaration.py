"""The inputs of a graph, from the steps that read them and from some example rows."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data.column import Column
from .._data.table import Table, is_records, read_columns, read_table
from .._data.values import LISTS, as_builtin, key_of
from ..boosting import LeafEncoder
from ..preprocessing import FieldHasher
from ..preprocessing._encoder import Form, Layout
from ..tree._estimator import TreeEstimator
from ..tree._schema import Schema
from ._categories import can_hold, type_for
from ._graph import INTEGER, NUMBER, STRING
from ._hashing import Field, fields_of
from ._inputs import Reading
from ._rows import Block, DenseRows, Rows, SparseRows
from ._writer import Writer


class Input(NamedTuple):
    """For one raw column."""

    dtype: np.dtype
    reading: Reading
    has_lists: bool = False


def declare_rows(writer: Writer, readers: list[Any], X: Any) -> Rows:
    hashers = [step for step in readers if isinstance(step, FieldHasher)]
    others = [step for step in readers if not isinstance(step, FieldHasher)]
    for hasher in hashers:
        hasher.transform(X)
    if not others:
        return _declare_hashed(writer, hashers, X, {})
    others = [step.estimators_[0] if isinstance(step, LeafEncoder) else step for step in others]
    width, names = _columns_of(others[0])
    for step in others:
        step._check_X(X)
        if _columns_of(step) != (width, names):
            raise ValueError("The steps that read X were fitted on different columns. Fit again.")
    table = read_table(X, names)
    schemas = [s._model.schema if isinstance(s, TreeEstimator) else Schema({}) for s in others]
    if hashers:
        table = read_columns(X, names)
        labels = list(map(str, table.names))
        inputs = dict(zip(labels, _plain_inputs(schemas, table), strict=True))
        return _declare_hashed(writer, hashers, X, inputs)
    writer.metadata["n_features_in_"] = width
    if names is not None:
        writer.metadata["feature_names_in_"] = names
    if sp.issparse(table):
        indices = writer.input("indices", INTEGER, "n_entries")
        return SparseRows(indices, writer.input("values", NUMBER, "n_entries"), width)
    if isinstance(table, np.ndarray) or (
        not hasattr(X, "columns") and np.asarray(X).dtype.kind in "biuf"
    ):
        return DenseRows([Block(writer.input("X", NUMBER, width), NUMBER, width)], range(width))
    names, plain = input_names(names or range(width)), _plain_inputs(schemas, table)
    writer.metadata["readings"] = [column.reading for column in plain]
    blocks = [
        Block(writer.input(name, dtype, 1), dtype, 1)
        for name, (dtype, _, _) in zip(names, plain, strict=True)
    ]
    return DenseRows(blocks, names)


def input_names(labels: Any) -> list[str]:
    """Columns that have numbers for names become x0, x1 and so on."""
    names = [label if isinstance(label, str) else f"x{label}" for label in labels]
    if unusable := [name for name, n in Counter(names).items() if n > 1 or not name]:
        raise ValueError(
            f"Each column becomes an input of its name, but the name {unusable[0]!r} is empty or "
            "repeated. Rename the columns, and fit again."
        )
    return names


def _columns_of(step: Any) -> tuple[int, list[Any] | None]:
    names = getattr(step, "feature_names_in_", None)
    return step.n_features_in_, None if names is None else names.tolist()


def _plain_inputs(schemas: list[Schema], table: Table) -> list[Input]:
    """A column is numbers unless every step takes it as categories."""
    inputs = []
    for j, column in enumerate(table.columns):
        if all(j in schema.categories for schema in schemas):
            categories = [category for schema in schemas for category in schema.categories[j]]
            inputs.append(Input(type_for(categories, column), "category"))
        else:
            inputs.append(Input(NUMBER, "time" if j in schemas[0].times else "number"))
    return inputs


def _declare_hashed(
    writer: Writer, hashers: list[FieldHasher], X: Any, settled: dict[str, Input]
) -> DenseRows:
    """`settled` has the inputs that other steps need, and then there are no others."""
    examples = {str(column.name): column for column in read_columns(X).columns}
    fields = list(map(fields_of, hashers))
    names = list(settled or examples)
    if is_records(X) and not settled:  # a dict may lack columns
        for hasher, declared in zip(hashers, fields, strict=True):
            known = hasher._profile.names.union(declared, *hasher._crosses(names))
            names += sorted(known - set(names))
    if not names:
        raise ValueError("X has no columns, so the graph would have no inputs. Pass a whole row.")
    inputs = {}
    for name in names:
        wishes = [
            _hashed_input(name, own[name], examples.get(name), hasher._profile.forms.get(name))
            for hasher, own in zip(hashers, fields, strict=True)
        ]
        inputs[name] = _agreed(name, wishes, settled.get(name))
    labels = [examples[name].name if name in examples else name for name in names]
    return _declare_columns(writer, inputs, input_names(labels))


def _declare_columns(writer: Writer, inputs: dict[str, Input], titles: list[str]) -> DenseRows:
    blocks, readings = {}, []
    for title, (name, (dtype, reading, has_lists)) in zip(titles, inputs.items(), strict=True):
        tensor = writer.input(title, dtype, f"n_{title}" if has_lists else 1)
        blocks[name] = Block(tensor, dtype, 1, has_lists)
        readings.append((name, reading))
    for name, reading in readings.copy():
        if reading == "tags":
            title = blocks[name].tensor.name
            weights = writer.input(f"{title}_weights", NUMBER, f"n_{title}")
            blocks[name] = blocks[name]._replace(weights=weights)
            readings.append((name, "weights"))
    writer.metadata["columns"], writer.metadata["readings"] = zip(*readings, strict=True)
    return DenseRows(list(blocks.values()), list(blocks))


def _hashed_input(name: str, field: Field, example: Column | None, form: int | None) -> Input:
    if field.layout == Layout.TIME:
        return Input(NUMBER, "time")
    if field.layout == Layout.VECTORS:
        return Input(NUMBER, "number", True)
    if field.layout == Layout.WEIGHTED:
        return Input(STRING, "tags", True)
    cells = [] if example is None else _distinct_cells(example)
    has_lists = any(isinstance(cell, LISTS) for cell in cells)
    if not field.gives_ids:
        return Input(NUMBER, "number", has_lists)
    items = [item for cell in cells for item in (cell if isinstance(cell, LISTS) else [cell])]
    values = [as_builtin(item) for item in items if key_of(item) is not None]
    dtype = str(getattr(example, "dtype", "")).lower()
    if any(isinstance(value, str | bytes) for value in values) or dtype.startswith("uint64"):
        if odd := [value for value in values if isinstance(key_of(value), float)]:
            raise ValueError(
                f"Column {name!r} mixes text with fractions such as {odd[0]}, and no ONNX input "
                "holds both. Make it all strings or all numbers, and fit again."
            )
        return Input(STRING, "id", has_lists)
    if "int" not in dtype and any(isinstance(value, float) for value in values):
        return Input(NUMBER, "id", has_lists)
    if values or "int" in dtype:
        fit = all(can_hold(INTEGER, value) for value in values)
        return Input(INTEGER if fit else STRING, "id", has_lists)
    is_number = form == Form.NUMBER or (form is None and "float" in dtype)
    return Input(NUMBER if is_number else STRING, "id", has_lists)


def _distinct_cells(column: Column) -> list[Any]:
    values = column.cells.values
    return list(values if column.array is None else np.unique(values))


def _agreed(name: str, wishes: list[Input], settled: Input | None) -> Input:
    """Ids can be hashed from an input of any type, so other readings decide it."""
    firm = [wish for wish in (settled, *wishes) if wish and wish.reading != "id"]
    if not firm:
        return wishes[0]
    agreed = firm[0]
    is_id = any(wish.reading == "id" for wish in wishes)
    if set(firm) != {agreed} or (is_id and agreed.reading in ("time", "tags")):
        raise ValueError(
            f"Column {name!r} is read in two ways, such as numbers and categories, but can have "
            "only one input. Declare it alike in all steps, or give each a copy of it."
        )
    return agreed._replace(reading="id") if is_id else agreed
