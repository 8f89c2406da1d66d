"""The loop over rounds, with early stopping and finishing, wherever the rounds are grown."""

import math
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Protocol

import numpy as np

from .._base.callbacks import Reporter
from .._base.stopping import Patience
from .._data.encoded import as_matrix
from ..tree._forest import Tree
from ._model import BoostedModel, add_trees
from ._plan import FINISHING_SHARE, Plan
from ._recipe import Method
from ._rounds import Rounds


class Stage(Protocol):
    """Grows rounds on fixed rows. Losses are the training one and then any held-out one."""

    method: Method
    n_rows: int

    def begin(self) -> list[float]:
        """Return the losses before any new round."""

    def grow(self, index: int) -> tuple[list[Tree], list[float]]: ...

    def close(self) -> None: ...


class LocalStage:
    def __init__(self, model: BoostedModel, rounds: Rounds, validation: Any) -> None:
        self.rounds, self.method, self.n_rows = rounds, rounds.recipe.method, rounds.bins.n_rows
        self.held = rounds.targets.for_data(validation) if validation else None
        if self.held:
            self.X = as_matrix(validation.X)
            self.scores = model.scores(self.X, self.held.n_threads)

    def begin(self) -> list[float]:
        if not self.held:
            return [self.rounds.loss]
        return [self.rounds.loss, self.held.mean_loss(np.ascontiguousarray(self.scores.T))]

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        trees = self.rounds.grow(index)
        if self.held:
            add_trees(trees, self.X, self.scores, self.held.n_threads)
        return trees, self.begin()

    def close(self) -> None:
        pass


@dataclass
class Training:
    """Sets the booster's model and history. `start` is told whether to hold its rows out."""

    booster: Any
    start: Callable[[Plan, bool], Stage]
    reporter: Reporter

    def run(self, plan: Plan, splits: bool) -> None:
        """If it `splits`, the held-out rows are the booster's own, and not an X_val."""
        booster = self.booster
        booster.auto_params_ = plan.chosen_for(booster)
        growth = 1 + FINISHING_SHARE if booster._finds_rounds and splits else 1
        n_steps = math.ceil(plan.n_estimators * growth) - booster._model.n_rounds
        with self.reporter.task("fit", max(n_steps, 0)):
            booster.validation_loss_ = np.array(self._boost(plan, splits))
            if growth > 1 and not self.reporter.was_stopped:  # now the held-out rows teach too
                self._boost(plan._replace(n_estimators=math.ceil(booster.n_iter_ * growth)), False)
            if "n_estimators" in booster.auto_params_:
                booster.auto_params_["n_estimators"] = booster.n_iter_

    def _boost(self, plan: Plan, splits: bool) -> list[float]:
        """Add rounds, and return the validation losses."""
        booster, model = self.booster, self.booster._model
        patience, stops = Patience(booster.tol, plan.n_iter_no_change), False
        trees, losses = model.trees(), booster.train_loss_[: model.n_rounds].tolist()
        with closing(self.start(plan, splits)) as stage:
            _, *held_out = stage.begin()
            if held_out and model.n_rounds:
                _recall(patience, booster.validation_loss_, model.n_rounds, held_out[0])
            indices = takewhile(lambda _: not stops, range(model.n_rounds, plan.n_estimators))
            for index in self.reporter.steps("round", indices, lambda: model.with_trees(trees)):
                grown, (loss, *held_out) = stage.grow(index)
                if not loss < 1e300:
                    raise ValueError("Training diverged. Scale y down, or lower learning_rate.")
                trees.extend(grown)
                losses.append(loss)
                stops = bool(held_out) and patience.runs_out(held_out[0])
                if booster.verbose and ((index + 1) % booster.verbose == 0 or stops):
                    more = f", validation loss {held_out[0]:.6g}" if held_out else ""
                    print(f"round {index + 1}: training loss {loss:.6g}{more}")
        if stops:
            del trees[max(patience.n_best, model.n_rounds) * len(model.baseline) :]
        booster._model = model.with_trees(trees)
        booster.n_iter_, booster.train_loss_ = booster._model.n_rounds, np.array(losses)
        total_hessian = trees[0].nodes["weight"][0]
        if stage.n_rows >= 100 and total_hessian < stage.method.rules.l2:
            warnings.warn(
                f"The Hessians of all rows add up to {total_hessian:.2g}, less than reg_lambda, so "
                "the trees hardly learn. Lower reg_lambda and min_child_weight, or scale up tiny "
                "weights or Poisson targets.",
                stacklevel=5,
            )
        return patience.losses


def _recall(patience: Patience, history: np.ndarray, n_rounds: int, loss: float) -> None:
    """Go through the held-out losses of a resumed model, if they are those of the same rows."""
    if len(history) < n_rounds or not math.isclose(history[n_rounds - 1], loss, rel_tol=1e-12):
        history = np.append(np.full(n_rounds - 1, np.inf), loss)
    for past in history[:n_rounds].tolist():
        patience.runs_out(past)
