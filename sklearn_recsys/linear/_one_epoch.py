"""Ends the search after its first epoch, where a second one would do harm.

That is common on a large log of rare ids. There a whole search and a refit cost six epochs, to end
with the model that the first epoch had almost finished. The loss is convex, so a validation loss
that has begun to rise seldom falls again.

The test is progressive validation: the model learns validation rows, and scores each one just
before. It does so once after the start of a second epoch, and once without. Both runs take the same
rows in the same order, so the noise of the latest steps cancels. If the run without is better, it
goes on to the last validation row, and has then made one epoch over all rows.
"""

import numpy as np

from .._core.rows import Rows
from .._data.duplicates import WeightedRows
from .._online.model import Journal, shuffled, split_into_updates, undo
from ._model import LinearModel

# Each part of the test takes this share of the updates, and at least this many. On fewer rows noise
# can decide it, and the whole search is quick.
SHARE, FEWEST_ROWS = 0.1, 50_000
MOST_UPDATES_PER_ROW = 1.05  # a repeat is scored after it has been learned, and validates nothing


def complete_first_epoch(
    model: LinearModel, rows: Rows, training: WeightedRows, held_out: WeightedRows
) -> float | None:
    """Have the model learn the held-out rows, and return their loss. Or else leave it as it was."""
    n_rows = len(training.rows) + len(held_out.rows)
    if n_rows < FEWEST_ROWS:
        return None
    unseen = shuffled(split_into_updates(held_out), model.seed, 0)
    if len(unseen.rows) > MOST_UPDATES_PER_ROW * len(held_out.rows):
        return None
    size = max(round(SHARE * n_rows), FEWEST_ROWS)
    seen = shuffled(split_into_updates(training), model.seed, 1, size)
    compared, rest = unseen.take(slice(size)), unseen.take(slice(size, None))
    journal = model.journal_for(rows, len(seen.rows) + len(compared.rows))
    largest_target = model.largest_target

    def totals_of(updates: WeightedRows, journal: Journal | None = None) -> np.ndarray:
        totals = np.zeros_like(model.progress)
        model.learn(rows, updates, totals, journal=journal)
        return totals

    totals_of(seen, journal)
    loss_after_more = totals_of(compared, journal)[0]
    undo(journal)
    totals = totals_of(compared)  # the journal holds all that these rows change
    if totals[0] >= loss_after_more:
        undo(journal)
        model.largest_target = largest_target
        return None
    model.learn(rows, rest, totals)
    model.progress = model.progress_after(len(unseen.rows)) + totals
    return float(totals[0] / totals[1])
