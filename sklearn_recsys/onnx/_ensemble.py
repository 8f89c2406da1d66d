"""Trees as one TreeEnsembleRegressor, which knows only thresholds and sums in float32."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ._graph import ML, Tensor

LONGEST_CHAIN = 8
PRECISION = 2.0**-40  # of a sum, as a share of the largest that it can be
NEGLIGIBLE = 1e-300  # below it, a digit's unit would underflow


class Split(NamedTuple):
    """A value goes to the first child whose bound it does not exceed. The last has no bound."""

    column: int
    bounds: list[float]
    children: list[int]
    missing_goes_first: int = 0

    @classmethod
    def by_code(
        cls, column: int, listed: Iterable[tuple[int, int]], missing: int, others: int
    ) -> "Split":
        """`listed` pairs rising codes with their children. Negative codes count as missing."""
        bounds: list[float] = [-1]
        children = [missing]
        for code, child in listed:
            for bound, target in ((code - 1, others), (code, child)):
                if target == children[-1]:
                    bounds[-1] = bound
                elif bound > bounds[-1]:
                    bounds.append(bound)
                    children.append(target)
        return cls(column, bounds, [*children, others])


class Tree(NamedTuple):
    """`values` has an entry for each node. A node that is not in `splits` is a leaf."""

    splits: dict[int, Split]
    values: np.ndarray


def _comparisons(tree: Tree, slots: dict[int, int]) -> np.ndarray:
    """A row for each node: threshold, column, true child, false child and the way of NaN.

    A split with many bounds becomes a search, whose added nodes share the split's children.
    onnxruntime lets only one false branch lead to a node, and only if it is the first way there.
    So the other chains of a search end in a leaf that no row reaches.
    """
    leaf = (0.0, 0, 0, 0, 0)
    nodes = [leaf] * len(tree.values)

    def new_node() -> int:
        nodes.append(leaf)
        return len(nodes) - 1

    def lay_out(at: int, split: Split, start: int, stop: int) -> None:
        slot, (_, bounds, children, missing) = slots[split.column], split
        if stop - start > LONGEST_CHAIN:
            middle, low, high = (start + stop) // 2, new_node(), new_node()
            nodes[at] = (bounds[middle - 1], slot, low, high, missing)
            lay_out(low, split, start, middle)
            lay_out(high, split, middle, stop)
            return
        for i in range(start, stop):
            following = children[-1] if i == len(bounds) - 1 else new_node()
            nodes[at] = (bounds[i], slot, children[i], following, missing)
            at = following

    for at, split in tree.splits.items():
        lay_out(at, split, 0, len(split.bounds))
    return np.array(nodes, np.float64)


def _as_digits(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Whole numbers and their units, such that `values` is nearly `digits @ units`.

    Each digit is so small that float32 holds its sum over the trees exactly.
    """
    digits = []
    units: list[float] = []
    largest = rest = np.maximum.reduceat(np.abs(values), starts).sum()
    while not units or rest > max(PRECISION * largest, NEGLIGIBLE):
        units.append(2.0 ** (math.frexp(max(rest, NEGLIGIBLE))[1] - 23))
        digits.append(np.rint(values / units[-1]))
        values = values - digits[-1] * units[-1]
        rest = np.maximum.reduceat(np.abs(values), starts).sum()
    return np.column_stack(digits), units


def sum_of_leaves(trees: list[Tree], X: Tensor, columns: list[int], n_outputs: int) -> Tensor:
    """Tree t adds to output `t % n_outputs`, in float64. `columns` names those that X holds."""
    slots = {column: slot for slot, column in enumerate(columns)}
    tables = [_comparisons(tree, slots) for tree in trees]
    sizes = [len(table) for table in tables]
    starts, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(tables)
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.arange(len(nodes)) - starts[tree_ids]
    slot, true, false, missing = nodes[:, 1:].astype(np.int64).T
    values = np.zeros(len(nodes))
    for start, tree in zip(starts, trees, strict=True):
        values[start : start + len(tree.values)] = tree.values
    values[true > 0] = 0
    digits, units = _as_digits(values, starts)
    is_written = digits != 0
    is_written[np.argmin(true), 0] = True  # the operator needs a weight
    leaves, places = np.nonzero(is_written)
    sums = X.apply(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=n_outputs * len(units),
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_modes=np.array([b"LEAF", b"BRANCH_LEQ"])[(true > 0).astype(int)],
        nodes_featureids=slot,
        nodes_values_as_tensor=nodes[:, 0],
        nodes_truenodeids=true,
        nodes_falsenodeids=false,
        nodes_missing_value_tracks_true=missing,
        target_treeids=tree_ids[leaves],
        target_nodeids=node_ids[leaves],
        target_ids=tree_ids[leaves] % n_outputs * len(units) + places,
        target_weights=digits[is_written],
    )
    return (sums.cast(np.float64).reshape([-1, n_outputs, len(units)]) * units).sum(2)
