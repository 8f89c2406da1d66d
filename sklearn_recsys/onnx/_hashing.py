"""The graph of a FieldHasher. doc/hashing.md specifies the hash."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..preprocessing import FieldHasher
from ..preprocessing._encoder import Kind, Layout
from ._bits import as_float32, choose, exponent_and_fraction, mix, rounded_bits, shift_right
from ._categories import MISSING_INTEGER
from ._graph import INTEGER, STRING, Tensor, text
from ._rows import Block, DenseRows, Rows, SparseRows
from ._text import integers_in, tokens_of

Tag = IntEnum("Tag", "POSITIVE NEGATIVE FRACTION BIN VALUE QUANTILE POSITION HOUR WEEKDAY")


class Field(NamedTuple):
    """How a column is hashed. Without `cuts`, its bins lie on the log scale."""

    kind: Kind = Kind.AUTO
    layout: Layout = Layout.PLAIN
    cuts: np.ndarray | None = None

    @property
    def gives_ids(self) -> bool:
        return self.kind in (Kind.AUTO, Kind.CATEGORICAL)


def fields_of(hasher: FieldHasher) -> dict[str, Field]:
    """By the name of the column. Any other name has the default."""
    fields, profile = defaultdict[str, Field](Field), hasher._profile
    for name, field in hasher._declared(profile).items():
        has_bins = hasher.n_bins and field.kind in (Kind.AUTO, Kind.BINNED)
        fields[name] = Field(field.kind, field.layout, profile.cuts.get(name) if has_bins else None)
    return fields


class Entries(NamedTuple):
    """Tokens or keys, and their values, which are 0 where a row lacks the feature.

    `names` has the raw column behind each column of the tensors, or for lists, the one behind all.
    """

    hashes: Tensor
    values: Tensor
    names: Sequence[str] = ()

    def columns(self, positions: Any) -> "Entries":
        return Entries(self.hashes.columns(positions), self.values.columns(positions))


def hashed_rows(hasher: FieldHasher, rows: Rows) -> SparseRows:
    assert isinstance(rows, DenseRows)
    fields, per_octave = fields_of(hasher), hasher.bins_per_octave
    blocks = {str(name): rows.column(j) for j, name in enumerate(rows.names)}
    # Columns with one value a row are hashed together, since each node takes its time.
    single = {name: block for name, block in blocks.items() if not block.has_lists}
    groups = [single] if single else []
    groups += [{name: block} for name, block in blocks.items() if block.has_lists]
    parts = [_keyed(_tokens(group, fields, per_octave), group) for group in groups]
    crosses = [cross for cross in hasher._crosses(blocks) if blocks.keys() >= set(cross)]
    plain = [cross for cross in crosses if single.keys() >= set(cross)]
    crossed = list(_crossed(parts[0], plain))
    for cross in crosses:
        if not single.keys() >= set(cross):
            crossed.append(_crossed_lists([_of_column(parts, name) for name in cross]))
    keys, values, _ = _joined(parts + crossed)
    columns = shift_right(shift_right(keys, 32) * np.uint64(hasher.n_features), 32).cast(np.int64)
    columns, values = _summed_by_column(columns, values)
    if hasher._passes_amounts():
        message = "A value of raw_features, a weight or a vector overflows float32"
        values = values.unless(~(values.apply("Abs") < math.inf), message)
    return SparseRows(columns, values, hasher.n_features)


def _joined(parts: list[Entries]) -> Entries:
    hashes, values, names = zip(*parts, strict=True)
    join = hashes[0].graph.side_by_side
    return Entries(join(hashes), join(values), [name for some in names for name in some])


def _seed_of(name: str) -> np.ndarray:
    octets = name.encode()
    token = mix(np.array([len(octets)], np.uint64))
    for word in np.frombuffer(octets + bytes(-len(octets) % 8), "<u8"):
        token = mix(token ^ word)
    return mix(token)


def _keyed(parts: list[Entries], blocks: dict[str, Block]) -> Entries:
    tokens, values, names = _joined(parts)
    names = list(blocks) if blocks[names[0]].has_lists else names
    return Entries(mix(tokens ^ np.concatenate([_seed_of(name) for name in names])), values, names)


def _tagged(tag: Tag, bits: Tensor) -> Tensor:
    return mix(bits.cast(np.uint64) ^ _bits_of_tag(tag))


def _bits_of_tag(tag: Tag) -> np.ndarray:
    return mix(~np.array([tag], np.uint64))


def _tokens(blocks: dict[str, Block], fields: dict[str, Field], per_octave: int) -> list[Entries]:
    alike, amounts, parts = defaultdict(list), defaultdict(list), list[Entries]()
    for name, block in blocks.items():
        kind, layout, cuts = fields[name]
        alike[block.dtype, kind, layout, cuts is None].append(name)
    for (dtype, kind, layout, has_no_cuts), names in alike.items():
        first = blocks[names[0]]
        cells = numbers = first.tensor.graph.side_by_side([blocks[name].tensor for name in names])
        if layout == Layout.TIME:
            parts += _times(cells, names)
        elif layout == Layout.VECTORS:
            parts.append(_vector(cells, names))
        elif fields[names[0]].gives_ids:
            read = _texts if dtype == STRING else _integers if dtype == INTEGER else _floats
            tokens, is_id, numbers = read(cells, kind)
            weights = 1.0 if first.weights is None else _weights(first.weights)
            parts.append(Entries(tokens, is_id.where(weights, 0.0), names))
        if kind != Kind.CATEGORICAL:
            amounts[kind == Kind.RAW, has_no_cuts].append((numbers, names))
    for found in amounts.values():
        numbers = first.tensor.graph.side_by_side([numbers for numbers, _ in found])
        names = [name for _, some in found for name in some]
        parts.append(_amounts(numbers, names, fields, per_octave))
    return parts


def _amounts(
    numbers: Tensor, names: list[str], fields: dict[str, Field], per_octave: int
) -> Entries:
    """Of columns that are all raw, or all have bins of one kind."""
    is_missing = numbers.apply("IsNaN")
    if fields[names[0]].kind == Kind.RAW:
        tokens = numbers.filled_with(mix(_bits_of_tag(Tag.VALUE)))
        return Entries(tokens, is_missing.where(0.0, numbers), names)
    if cuts := [own for name in names if (own := fields[name].cuts) is not None]:
        tokens = _tagged(Tag.QUANTILE, numbers.count_below(cuts))
    else:
        tokens = _tagged(Tag.BIN, _log_bins(numbers, per_octave))
    return Entries(tokens, is_missing.where(0.0, 1.0), names)


# The three readers give each cell's token as an id, whether it is one, and its number or else NaN.


def _texts(cells: Tensor, kind: Kind) -> tuple[Tensor, Tensor, Tensor]:
    texts, ranks = cells.distinct()
    is_integer, is_negative, sizes = integers_in(texts)
    is_given = ~texts.equals(text(""))
    words = tokens_of(texts, is_given & ~is_integer)
    tokens = choose(is_integer, _integer_tokens(is_negative, sizes), words)
    numbers = sizes.cast(np.float64) * is_negative.where(-1.0, is_integer.where(1.0, math.nan))
    return ranks.rows_of(tokens), ranks.rows_of(is_given), ranks.rows_of(numbers)


def _integers(cells: Tensor, kind: Kind) -> tuple[Tensor, Tensor, Tensor]:
    is_given = ~cells.equals(MISSING_INTEGER)
    sizes = is_given.where(cells, 0).apply("Abs").cast(np.uint64)
    numbers = is_given.where(cells.cast(np.float64), math.nan)
    return _integer_tokens(cells < 0, sizes), is_given, numbers


def _floats(cells: Tensor, kind: Kind) -> tuple[Tensor, Tensor, Tensor]:
    sizes = cells.apply("Abs")
    is_whole = sizes.equals(sizes.apply("Floor")) & (sizes < 2.0**64)
    tokens = _integer_tokens(cells < 0.0, is_whole.where(sizes, 0.0).cast(np.uint64))
    if kind == Kind.AUTO:
        return tokens, is_whole, cells
    fractions = _tagged(Tag.FRACTION, rounded_bits(cells))
    return choose(is_whole, tokens, fractions), ~cells.apply("IsNaN"), cells


def _integer_tokens(is_negative: Tensor, sizes: Tensor) -> Tensor:
    tags = np.append(_bits_of_tag(Tag.POSITIVE), _bits_of_tag(Tag.NEGATIVE))
    return mix(sizes ^ is_negative.cast(np.int64).rows_of(tags))


def _log_bins(numbers: Tensor, per_octave: int) -> Tensor:
    sizes = numbers.apply("Abs")
    exponent, fraction = exponent_and_fraction(sizes)
    bins = (exponent + 2001) * per_octave + (fraction * float(per_octave)).cast(np.int64)
    bins = sizes.equals(math.inf).where(4000 * per_octave, bins)
    return bins * (numbers < 0.0).where(-1, (~sizes.equals(0.0)).cast(np.int64))


def _weights(numbers: Tensor) -> Tensor:
    return numbers.apply("IsNaN").where(0.0, as_float32(numbers))


def _vector(cells: Tensor, names: list[str]) -> Entries:
    positions = cells.filled_with(1).apply("CumSum", 1, exclusive=1)
    return Entries(_tagged(Tag.POSITION, positions), _weights(cells), names)


def _times(seconds: Tensor, names: list[str]) -> Iterator[Entries]:
    is_missing = seconds.apply("IsNaN")
    hours = (is_missing.where(0.0, seconds) / 3600.0).apply("Floor").cast(np.int64)
    hours = (hours + 3 * 24).apply("Mod", 7 * 24)  # 1970 began on a Thursday
    values = is_missing.where(0.0, 1.0)
    yield Entries(_tagged(Tag.HOUR, hours.apply("Mod", 24)), values, names)
    yield Entries(_tagged(Tag.WEEKDAY, hours / 24), values, names)


def _positions(entries: Entries, name: str) -> list[int]:
    return [position for position, own in enumerate(entries.names) if own == name]


def _of_column(parts: list[Entries], name: str) -> Entries:
    part = next(part for part in parts if name in part.names)
    return part if len(part.names) == 1 else part.columns(_positions(part, name))


def _crossed(entries: Entries, crosses: list[tuple[str, ...]]) -> Iterator[Entries]:
    """All crosses of one length at once."""
    positions = {name: _positions(entries, name) for name in set().union(*crosses)}
    ways = defaultdict[int, list[tuple[int, ...]]](list)
    for cross in crosses:
        ways[len(cross)] += product(*(positions[name] for name in cross))
    for some in ways.values():
        (keys, values, _), *others = map(entries.columns, np.transpose(some))
        keys = mix(keys)
        for other in others:
            keys, values = mix(keys ^ other.hashes), values * other.values
        yield Entries(keys, values)


def _crossed_lists(parts: list[Entries]) -> Entries:
    keys, values = mix(parts[0].hashes), parts[0].values
    for other in parts[1:]:
        keys = mix(keys.with_axes(1) ^ other.hashes.with_axes(2)).reshape([0, -1])
        values = (values.with_axes(1) * other.values.with_axes(2)).reshape([0, -1])
    return Entries(keys, values)


def _summed_by_column(columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Features that collide add up in float32, lest an FM let them interact."""
    is_entry = ~values.equals(0.0)
    longest = is_entry.cast(np.int64).sum(1).largest().apply("Max", [1])
    columns, order = is_entry.where(columns, -1).top_k(longest)
    values = values.apply("GatherElements", order, axis=1).cast(np.float32)
    is_new = ~columns.equals(columns.apply("Pad", [0, 1, 0, -1], -2))
    places = is_new.cast(np.int64).apply("CumSum", 1) - 1
    sums = values.filled_with(np.float32(0))
    sums = sums.apply("ScatterElements", places, values, axis=1, reduction="add")
    columns = places.filled_with(0).apply(
        "ScatterElements", places, columns, axis=1, reduction="max"
    )
    return columns, sums.cast(np.float64)
