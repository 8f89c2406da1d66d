"""A tree drawn with matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.docs import documented
from ._outline import PARAGRAPHS, Entry, outline
from ._plots import AS_TEXT, check_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BOXES = 2000
FONT_SIZE = 10.0
LARGEST_FIGURE = 60  # inches
# In units of the font's size.
PADDING, GAP, LEVEL_GAP, NOTE_HEIGHT = 0.5, 1.0, 2.5, 2.0
LITERAL: dict[str, Any] = AS_TEXT | {"ha": "center"}


def _centers(entries: list[Entry], widths: np.ndarray) -> np.ndarray:
    """Pack subtrees from the left, as closely as their outlines allow, with parents in between."""
    shifts = np.zeros(len(entries))  # from the parent
    # By parent, the children so far, and their leftmost and rightmost extents level by level.
    waiting: dict[int, list[tuple[int, np.ndarray]]] = {}
    for i, entry in reversed(list(enumerate(entries))):
        children, extents = [], np.empty((0, 2))
        for child, own in reversed(waiting.pop(entry.node, [])):
            n = min(len(own), len(extents))
            shifts[child] = (extents[:n, 1] - own[:n, 0]).max() + GAP if n else 0
            own = own + shifts[child]
            shared = np.column_stack([extents[:n, 0], own[:n, 1]])
            extents = np.vstack([shared, extents[n:], own[n:]])
            children.append(child)
        middle = shifts[children[-1]] / 2 if children else 0
        shifts[children] -= middle
        extents = np.vstack([[-widths[i] / 2, widths[i] / 2], extents - middle])
        waiting.setdefault(entry.parent, []).append((i, extents))
    centers = {-1: 0.0}
    for entry, shift in zip(entries, shifts, strict=True):
        centers[entry.node] = centers[entry.parent] + shift
    return np.array([centers[entry.node] for entry in entries])


def _arrange(entries: list[Entry], sizes: np.ndarray) -> tuple[list[Any], list[Any], np.ndarray]:
    """The places of the boxes and of a note, the lines between, and the size of it all."""
    widths, heights = sizes[: len(entries)].T
    depths = np.array([entry.depth for entry in entries])
    levels = np.zeros(depths.max() + 1)
    np.maximum.at(levels, depths, heights + LEVEL_GAP)
    bottoms = np.cumsum(levels)
    x, y = _centers(entries, widths), (bottoms - levels / 2)[depths]
    left, right = (x - widths / 2).min(), (x + widths / 2).max()
    width = max(right - left, sizes[:, 0].max()) + 2 * GAP
    height = bottoms[-1] + NOTE_HEIGHT * (len(sizes) > len(entries))
    x += (width - left - right) / 2
    places = [*zip(x, y, strict=True), (width / 2, bottoms[-1] + NOTE_HEIGHT / 4)]
    # Lines run from the middle of a box, and turn between the levels, so they cross no other box.
    position = {entry.node: i for i, entry in enumerate(entries)}
    lines = []
    for child, entry in enumerate(entries[1:], 1):
        parent, turn = position[entry.parent], bottoms[entry.depth - 1]
        lines.append([places[parent], (x[parent], turn), (x[child], turn), places[child]])
    return places, lines, np.array([width, height])


@documented(PARAGRAPHS)
def plot_tree(
    estimator: Any,
    *,
    tree_index: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = None,
    max_categories: int | None = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a tree. Each box holds the rule that leads to it.

    Needs matplotlib: ``pip install "sklearn-recsys[plot]"``.

    Parameters
    ----------
    $tree
    max_categories : int or None, default=10
        The most members of a set to list. The rest are counted.
    ax : matplotlib Axes, default=None
        Where to draw; the text shrinks to fit. By default, a new figure of the tree's size.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.inspection import plot_tree
    >>> ax = plot_tree(CARTTree().fit([[1], [2]], ["no", "yes"]), ax=Figure().subplots())
    >>> ax.texts[1].get_text().splitlines()
    ['x0 <= 1.5', 'predicts no', 'node 1, 100% of 1']
    """
    import matplotlib.pyplot as plt
    from matplotlib.collections import LineCollection

    check_axes(ax)
    entries, note = outline(
        estimator, tree_index, feature_names, class_names, max_depth, max_categories
    )
    if len(entries) > MAX_BOXES:
        raise ValueError(
            f"The picture would have {len(entries):,} boxes, and the limit is {MAX_BOXES:,}. "
            "Set max_depth, or use export_text."
        )
    owns_figure = ax is None
    ax = ax or plt.figure().add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    texts = []
    for entry in entries:
        box = {"boxstyle": f"round,pad={PADDING}", "fc": entry.color, "ec": "0.4", "lw": 0.6}
        label = "\n".join(entry.box())
        texts.append(ax.text(0, 0, label, va="center", color="black", bbox=box, **LITERAL))
    if note:
        texts.append(ax.text(0, 0, note, va="center", **LITERAL))
    font_size = FONT_SIZE
    while True:  # small text does not shrink in proportion, so it is measured again
        plt.setp(texts, fontsize=font_size)
        points = np.array([text.get_window_extent().size for text in texts]) * 72 / ax.figure.dpi
        places, paths, size = _arrange(entries, points / font_size + 2 * PADDING)
        inches = size * font_size / 72
        if owns_figure:
            plt.gcf().set_size_inches(inches * min(1, LARGEST_FIGURE / inches.max()))
        fit = (ax.get_window_extent().size / (ax.figure.dpi * inches)).min()
        if fit > 0.999 or font_size == 1:
            break
        font_size = max(1, font_size * min(fit, 0.95))
    for text, place in zip(texts, places, strict=False):
        text.set_position(place)
    ax.add_collection(LineCollection(paths, colors="0.4", linewidths=0.8))
    ax.set(xlim=(0, size[0]), ylim=(size[1], 0))
    return ax
