"""A tree in words: for each node that is shown, the rule that leads to it and what it predicts."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import parameters as accepts
from ..decision_tree._structure import MISSING, OTHERS, THRESHOLD, VALUES
from ._names import set_of, shown
from ._trees import NamedTree, read_tree

SPREADS = "A missing or unseen value goes down every branch, by the branches' weights."
BOX_WIDTH = 32  # characters
# Light tints, which black text is readable on: one per class, or the first two for low and high.
TINTS = np.array(
    [
        (0.55, 0.75, 0.93),
        (0.99, 0.72, 0.42),
        (0.56, 0.83, 0.62),
        (0.95, 0.62, 0.66),
        (0.76, 0.67, 0.90),
        (0.93, 0.87, 0.45),
        (0.52, 0.85, 0.85),
        (0.80, 0.69, 0.58),
    ]
)

PARAGRAPHS = {
    "tree": """
estimator : fitted tree or booster
    Any of this package's.
tree_index : int, default=0
    Which tree of a booster, in the order of the columns of its `apply`.
feature_names : list of str, default=None
    A name for each column. By default those seen in training, or "x0", "x1" and so on.
class_names : list of str, default=None
    A name for each of ``classes_``.
max_depth : int, default=None
    The deepest level to show.
"""
}


class Entry(NamedTuple):
    node: int
    parent: int  # -1 for the root
    depth: int
    rule: str  # empty for the root
    verb: str
    outcome: str  # empty inside a booster's tree
    details: str
    color: str
    is_leaf: bool
    is_cut_off: bool  # by max_depth

    def box(self) -> list[str]:
        """The lines of the node in a picture."""
        outcome = self.outcome and f"{self.verb} {self.outcome}"
        parts = self.rule or "all rows", outcome, self.details, "..." * self.is_cut_off
        return [
            line
            for part in parts
            for line in textwrap.wrap(part, BOX_WIDTH, break_on_hyphens=False)
        ]


class Outline(NamedTuple):
    """The entries are in reading order: a node, then each of its subtrees."""

    entries: list[Entry]
    note: str


def outline(
    estimator: Any,
    tree_index: int,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
    max_depth: int | None,
    max_categories: int | None,
) -> Outline:
    (accepts.integer(0) | accepts.NONE).check("max_depth", max_depth)
    (accepts.integer(1) | accepts.NONE).check("max_categories", max_categories)
    named = read_tree(estimator, tree_index, feature_names, class_names)
    nodes, colors = named.tree.nodes, _colors(named)
    verb = "adds" if named.is_boosted else "predicts"
    entries, stack = [], [(0, -1, 0, "")]
    while stack:
        node, parent, depth, rule = stack.pop()
        is_leaf = bool(nodes[node]["n_children"] == 0)
        is_cut_off = depth == max_depth and not is_leaf
        facts = verb, *_facts(named, node, is_leaf), f"#{colors[node]:06x}"
        entries.append(Entry(node, parent, depth, rule, *facts, is_leaf, is_cut_off))
        if not (is_leaf or is_cut_off):
            rules = enumerate(_rules(named, node, max_categories), int(nodes[node]["first_child"]))
            stack += reversed([(child, node, depth + 1, rule) for child, rule in rules])
    return Outline(entries, SPREADS if named.spreads and len(entries) > 1 else "")


def _rules(named: NamedTree, node: int, max_categories: int | None) -> Iterator[str]:
    """One for each branch. Thresholds have every digit, so that a rule selects the tree's rows."""
    nodes, _, categories = named.tree
    split = nodes[node]
    if derived := named.derived.get(split["column"]):
        yield from derived.rules(split["threshold"], named.names, named.categories, max_categories)
        return
    name, values = shown(named.names[split["column"]]), named.categories.get(split["column"], [])
    missing_branch = None if named.spreads else split["missing_branch"]
    threshold = float(split["threshold"])
    for branch in range(split["n_children"]):
        takes_missing = branch == missing_branch
        if split["kind"] == VALUES:
            code = nodes[split["first_child"] + branch]["code"]
            if code == MISSING:
                yield f"{name} is unknown"
            elif code == OTHERS:
                yield f"{name} is any other known value"
            else:
                yield f"{name} = {values[code]!r}" + " or unknown" * int(takes_missing)
        elif split["kind"] != THRESHOLD:
            codes = categories[split["first_category"] :][: split["n_categories"]]
            members = set_of([values[code] for code in codes[:max_categories]], len(codes))
            yield f"{name} not in {members} or missing" if takes_missing else f"{name} in {members}"
        elif threshold == np.inf and missing_branch == 1:
            yield f"{name} is missing" if branch else f"{name} is not missing"
        else:
            sign = ">" if branch else "<="
            yield f"{name} {sign} {threshold!r}" + " or missing" * int(takes_missing)


def _facts(named: NamedTree, node: int, is_leaf: bool) -> tuple[str, str]:
    values, weight = named.tree.values[node], named.tree.nodes[node]["weight"]
    size = f"{weight:,.0f}" if 1000 <= weight < 1e15 else f"{weight:.4g}"
    if named.is_boosted:
        return f"{values[0]:+.6g}" * is_leaf, f"node {node}, cover {size}"
    if not named.classes:
        return ", ".join(f"{value:.6g}" for value in values), f"node {node}, weight {size}"
    share = f"{100 * values.max():.3g}% of {size}" if weight else "empty"
    return shown(named.classes[values.argmax()]), f"node {node}, {share}"


def _colors(named: NamedTree) -> list[int]:
    """Deeper for a purer node, or for a number further from the middle."""
    nodes, values, _ = named.tree
    if named.classes:
        hues, chance = values.argmax(axis=1) % len(TINTS), 1 / len(named.classes)
        depths = (values.max(axis=1) - chance) / (1 - chance) * (nodes["weight"] > 0)
    else:
        distances = values[:, 0] * (nodes["n_children"] == 0)
        if not named.is_boosted:
            distances = values[:, 0] - values[0, 0]
        hues, depths = (distances > 0).astype(int), abs(distances) / (abs(distances).max() or 1)
    channels = np.rint(255 * (1 - depths[:, None] * (1 - TINTS[hues]))).astype(int)
    return (channels @ [1 << 16, 1 << 8, 1]).tolist()
