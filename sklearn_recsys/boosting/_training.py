"""The one `fit` of boosters: prepare, resolve "auto", boost, stop early, finish on all rows."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest
from typing import Any, Protocol

import numpy as np

from .._base.callbacks import Reporter
from .._base.stopping import Patience, warn_unless_better
from .._core.warn import warn
from .._data.dataset import Summary
from ..tree._forest import Forest
from ..tree._schema import Schema
from ..tree._sizes import Sizes
from ._encoding.tables import TargetEncoding
from ._model import BoostedModel
from ._resolved import FINISHING_SHARE, ResolvedParams, holds_out, is_cheap, resolve
from ._round import RoundParams


class Source(Protocol):
    """The rows that a booster's `fit` was given, in this process or on a cluster."""

    has_validation: bool
    has_time: bool
    lightest: float | None  # of `sample_weight`, once that is read

    def read(self, known: Schema | None) -> Schema:
        """Check the rows, and record the columns and classes. `known` is a warm start's."""

    def find_observations(self) -> None:
        """Without groups and times, merge copies of rows and divide aggregated ones."""

    def summary(self) -> Summary: ...

    def split(self, fraction: float, seed: int) -> bool:
        """Choose validation rows, and say whether there are any."""

    def encode_targets(self, is_resumed: bool) -> None:
        """Set the model's `encoding`, and give the rows their derived columns."""

    def start(self, params: RoundParams, validates: bool) -> Any:
        """Return `Rounds`, or what acts like them. Unless it `validates`, all rows train."""

    def scorer(self, rounds: Any) -> Callable[[], float] | None:
        """It gives the current value of `scoring`, if that is not the loss."""


@dataclass
class Training:
    """Sets the booster's model and history."""

    booster: Any
    source: Source
    reporter: Reporter

    def run(self) -> None:
        booster, source = self.booster, self.source
        resumed = booster._resume_or_forget()
        schema = source.read(resumed and resumed.schema)
        booster._model = replace(resumed, schema=schema) if resumed else self._new_model(schema)
        source.find_observations()
        summary = source.summary()
        splits = (
            not source.has_validation
            and holds_out(booster, summary.n_rows, source.has_time)
            and source.split(booster.validation_fraction, booster._model.seed)
        )
        source.encode_targets(bool(resumed))
        resolved = resolve(booster, summary, splits or source.has_validation, source.has_time)
        booster._warn_of_unused(splits or source.has_validation, splits)
        booster.auto_params_ = resolved.chosen_for(booster)
        # More rounds on all rows are cheaper than a new start. But they make up only in part for
        # the rows that were left out, and not at all for the latest ones.
        is_small = booster._finds_rounds and is_cheap(booster._model.objective, summary.n_rows)
        refits = splits and (source.has_time or is_small)
        growth = 1 + FINISHING_SHARE if booster._finds_rounds and splits else 1
        first = booster._model
        n_steps = math.ceil(resolved.n_estimators * (growth + refits)) - first.n_rounds
        with self.reporter.task("fit", max(n_steps, 0)):
            self._boost(resolved, summary, True)
            if (growth > 1 or refits) and not self.reporter.was_stopped:  # all rows now teach
                longer = resolved._replace(n_estimators=math.ceil(booster.n_iter_ * growth))
                booster._model = first if refits else booster._model
                self._boost(longer, summary, False)
            if "n_estimators" in booster.auto_params_:
                booster.auto_params_["n_estimators"] = booster.n_iter_

    def _new_model(self, schema: Schema) -> BoostedModel:
        objective, seed = self.booster._new_objective(), self.booster._draw_seed()
        baseline = np.zeros(objective.n_outputs)
        return BoostedModel(objective, schema, TargetEncoding(), seed, baseline, Forest.of([]))

    def _boost(self, resolved: ResolvedParams, summary: Summary, validates: bool) -> None:
        """Add rounds. With validation rows, keep those up to the best."""
        booster, model = self.booster, self.booster._model
        sizes = Sizes(summary.n_rows, summary.total_weight, self.source.lightest)
        params = booster._round_params(resolved, sizes)
        patience, stops = Patience(booster.tol, resolved.n_iter_no_change), False
        trees, losses = model.trees(), booster.train_loss_[: model.n_rounds].tolist()
        with closing(self.source.start(params, validates)) as rounds:
            if not trees:
                given = booster._given_baseline(model.objective)
                model.baseline = rounds.best_constant() if given is None else given
            _, *at_first = rounds.begin(model.baseline)
            history = History(booster, patience, self.source.scorer(rounds) if at_first else None)
            if validates:
                history.recall(model.n_rounds, at_first)
            indices = takewhile(lambda _: not stops, range(model.n_rounds, resolved.n_estimators))
            for index in self.reporter.steps("round", indices, lambda: model.with_trees(trees)):
                grown, (loss, *validation) = rounds.grow(index)
                if not loss < 1e300:
                    raise ValueError("Training diverged. Scale y down, or lower learning_rate.")
                trees.extend(grown)
                losses.append(loss)
                stops = bool(validation) and history.runs_out(validation[0])
                if booster.verbose and ((index + 1) % booster.verbose == 0 or stops):
                    more = f", validation loss {validation[0]:.6g}" if validation else ""
                    print(f"round {index + 1}: training loss {loss:.6g}{more}")
        if at_first:
            del trees[max(patience.n_best, model.n_rounds) * len(model.baseline) :]
            if booster._finds_rounds:
                warn_unless_better(booster.validation_loss_.min(), at_first[0])
        booster._model = model.with_trees(trees)
        booster.n_iter_, booster.train_loss_ = booster._model.n_rounds, np.array(losses)
        total_hessian = trees[0].nodes["weight"][0]
        if summary.n_rows >= 100 and total_hessian < params.rules.l2:
            warn(
                f"The Hessians of all rows add up to {total_hessian:.2g}, less than reg_lambda, so "
                "the trees hardly learn. Lower reg_lambda and min_child_weight, or scale up tiny "
                "weights or Poisson targets."
            )


@dataclass
class History:
    """Keeps the booster's validation losses and scores up to date, for callbacks to see."""

    booster: Any
    patience: Patience
    scorer: Callable[[], float] | None

    def runs_out(self, loss: float) -> bool:
        return self._note(loss, self.scorer() if self.scorer else None)

    def recall(self, n_rounds: int, losses_now: list[float]) -> None:
        """Go through the rounds of a resumed model, if they were validated on the same rows."""
        booster = self.booster
        losses = booster.validation_loss_[:n_rounds].tolist()
        scores = getattr(booster, "validation_score_", np.empty(0))[:n_rounds].tolist()
        booster.validation_loss_, booster.validation_score_ = np.empty((2, 0))
        if not (n_rounds and losses_now):
            return
        is_whole = len(losses) == n_rounds and len(scores) == n_rounds * bool(self.scorer)
        if not (is_whole and math.isclose(losses[-1], losses_now[0], rel_tol=1e-12)):
            losses = [math.inf] * (n_rounds - 1) + losses_now
            scores = [-math.inf] * (n_rounds - 1) + [self.scorer()] if self.scorer else []
        for loss, score in zip_longest(losses, scores):
            self._note(loss, score)

    def _note(self, loss: float, score: float | None) -> bool:
        booster = self.booster
        booster.validation_loss_ = np.append(booster.validation_loss_, loss)
        if score is not None:
            booster.validation_score_ = np.append(booster.validation_score_, score)
        return self.patience.runs_out(loss if score is None else -score)
