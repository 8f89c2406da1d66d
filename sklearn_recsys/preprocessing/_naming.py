"""Names for hashed features. A hash cannot be undone, so they come from a row that holds them."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .._data.spelling import seconds_of
from .._data.values import LISTS
from ._encoder import Field, Kind, Layout
from ._field_hasher import FieldHasher
from ._layouts import column_of, folded, keys_of, weighted_tags

WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


def feature_names(
    hasher: FieldHasher, record: dict[str, Any], column: int, quotes_cells: bool
) -> list[str]:
    """The features of the record that fall into this column of the output.

    With `quotes_cells`, a cross shows its plain cells as they are, and not their bins or items.
    """
    fields = hasher._declared(hasher._profile)
    features = {
        name: dict(_features(fields.get(name) or Field(name, Kind.AUTO), cell, hasher))
        for name, cell in record.items()
    }

    def part(name: str, key: int, is_crossed: bool) -> str:
        is_plain = name not in fields or fields[name].layout == Layout.PLAIN
        is_quoted = quotes_cells and is_crossed and is_plain
        return f"{name}={record[name]}" if is_quoted else features[name][key]

    return [
        " x ".join(part(name, key, len(keys) > 1) for name, key in zip(names, keys, strict=True))
        for names in (*((name,) for name in record), *hasher._crosses(record))
        for keys in product(*(features.get(name, ()) for name in names))
        if column_of(keys, hasher.n_features) == column
    ]


def _features(field: Field, cell: Any, hasher: FieldHasher) -> Iterator[tuple[int, str]]:
    """Each key with its name."""
    name, as_id = field.name, Field(field.name, Kind.CATEGORICAL)

    def keys(field: Field, cell: Any) -> list[int]:
        return keys_of(field, cell, hasher.bins_per_octave)

    if not (own := keys(field, cell)):
        return
    if field.layout == Layout.TEXT:
        words, (shortest, longest) = folded(cell, name).decode().split(), hasher.ngram_range
        grams = [
            f"{name}:{' '.join(words[stop - n : stop])}"
            for stop in range(1, len(words) + 1)
            for n in range(shortest, min(longest, stop) + 1)
        ]
        yield from zip(own, grams, strict=True)
    elif field.layout == Layout.VECTORS:
        yield from ((key, f"{name}[{i}]") for i, key in enumerate(keys(field, np.ones(len(cell)))))
    elif field.layout == Layout.TIME:
        days, hour = divmod(int(seconds_of(cell) // 3600), 24)
        yield own[0], f"{name}.hour={hour}"
        yield own[1], f"{name}.weekday={WEEKDAYS[(days + 3) % 7]}"
    elif field.layout == Layout.WEIGHTED:
        for tag, _ in weighted_tags(cell, name):
            yield from ((key, f"{name}={tag}") for key in keys(as_id, tag))
    elif field.kind == Kind.RAW:
        yield own[0], name
    else:
        for item in cell if isinstance(cell, LISTS) else [cell]:
            for key in keys(field, item):
                yield key, f"{name}{'=' if key in keys(as_id, item) else '~'}{item}"
