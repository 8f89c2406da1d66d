"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

from .._base.docs import documented
from ._outline import PARAGRAPHS, outline


@documented(PARAGRAPHS)
def export_text(
    estimator: Any,
    *,
    tree_index: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
    max_categories: int | None = None,
) -> str:
    """Write a tree's rules, one branch a line.

    The rules from the top down to a line select exactly the rows that reach its node.

    Parameters
    ----------
    $tree
    max_categories : int, default=None
        The most members of a set to list. The rest are counted.

    Returns
    -------
    str
        A leaf's line ends with its prediction, its number in `apply`, and its training weight.

    Examples
    --------
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.inspection import export_text
    >>> model = CARTTree().fit([{"age": 20}, {"age": 30}, {"age": 50}], ["no", "no", "yes"])
    >>> print(export_text(model))
    age <= 40.0 or missing: no (node 1, 100% of 2)
    age > 40.0: yes (node 2, 100% of 1)
    """
    entries, note = outline(
        estimator, tree_index, feature_names, class_names, max_depth, max_categories
    )
    lines = []
    for entry in entries[1:] or entries:
        line = "|   " * (entry.depth - 1) + (entry.rule or "all rows")
        if entry.is_leaf:
            line += f": {entry.outcome} ({entry.details})"
        elif entry.is_cut_off:
            line += f": ... ({entry.details})"
        lines.append(line)
    return "\n".join([*lines, "", note] if note else lines)
