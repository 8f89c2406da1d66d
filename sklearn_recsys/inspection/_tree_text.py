"""A tree as indented text, and in Graphviz's DOT language."""

from collections.abc import Sequence
from typing import Any

from .._base.docs import documented
from ._outline import PARAGRAPHS, outline

# Graphviz reads backslash codes and HTML entities even within quotes.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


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


def _quoted(lines: list[str]) -> str:
    """In pieces, because Graphviz limits the length of one."""
    return '"' + '\\n" + "'.join(line.translate(ESCAPES) for line in lines) + '"'


@documented(PARAGRAPHS)
def export_graphviz(
    estimator: Any,
    *,
    tree_index: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
    max_categories: int | None = None,
) -> str:
    """Describe a tree for Graphviz. Each box holds the rule that leads to it.

    Parameters
    ----------
    $tree
    max_categories : int, default=None
        The most members of a set to list. The rest are counted.

    Returns
    -------
    str
        DOT source. Save it as UTF-8, and draw it with ``dot -Tsvg tree.dot -o tree.svg``.

    Examples
    --------
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.inspection import export_graphviz
    >>> source = export_graphviz(CARTTree().fit([[1], [2]], ["no", "yes"]))
    >>> [line.strip() for line in source.splitlines() if "->" in line]
    ['0 -> 1;', '0 -> 2;']
    """
    entries, note = outline(
        estimator, tree_index, feature_names, class_names, max_depth, max_categories
    )
    statements = [
        f'graph [ordering=out, fontname="Helvetica", label={_quoted([note])}]',
        'node [shape=box, style="filled,rounded", color="#666666", fontname="Helvetica"]',
        'edge [color="#666666"]',
    ]
    for entry in entries:
        statements.append(f'{entry.node} [label={_quoted(entry.box())}, fillcolor="{entry.color}"]')
        if entry.parent >= 0:
            statements.append(f"{entry.parent} -> {entry.node}")
    return "digraph tree {\n" + "".join(f"    {statement};\n" for statement in statements) + "}\n"
