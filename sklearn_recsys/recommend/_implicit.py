"""The estimators that learn from implicit feedback alone: from raw rows to a `Log`, and back."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.callbacks import Reporter
from .._core import parameters as accepts
from .._core.warn import warn
from .._data.metadata import read_time
from .._data.targets import row_weights
from ._base import BaseRecommender
from ._evaluation import NothingToFind
from ._ids import Ids
from ._interactions import Interactions
from ._log import Log, in_days
from ._model import ScorerModel
from ._scorer import Scorer, Settings
from ._tuning import Grid, choose, shared_grids

AUTO = accepts.one_of("auto")
UP_TO_2 = accepts.real("a number from 0 to 2", lambda v: 0 <= v <= 2)
PENALTY = accepts.real("a number from 1e-3 to 1e9", lambda v: 1e-3 <= v <= 1e9)
PARAGRAPHS = {
    "ids": """
user : str or int, default=0
    The name or position of the column of X that holds the users.
item : str or int, default=1
    The same for the items.
""",
    "n_jobs": """
n_jobs : int, default=None
    The number of threads, which changes no result. None uses the cores that are allowed.
""",
    "weighing": """
count_power : float or "auto", default="auto"
    A pair counts as the sum of its rows' weights, over the typical pair's, to this power.
    0 ignores repeats and weights.
half_life : float, None or "auto", default="auto"
    With `time`, an interaction that is this much older than its user's latest has half the say
    in that user's list. It is in days for dates. None gives all the same say.
trend : float or "auto", default="auto"
    With `time`, an item's scores are multiplied by its recent popularity over its usual one, to
    this power.
""",
    "fitted": """
auto_params_ : dict
    What each "auto" parameter came to. Pass these to skip the search in a later fit.
user_ids_, item_ids_ : ndarray
    The ids that the model knows.
item_support_ : ndarray of shape (n_items,)
    The number of rows, by weight, that each item was learned from.
$columns
""",
    "interactions": """
Parameters
----------
X : data frame, array-like or list of dicts
    A row for each interaction. Rows that lack an id are left out.
y : None
    Ignored: every row is a positive. Pass counts or ratings as `sample_weight`.
sample_weight : array-like of shape (n_samples,), default=None
    The confidence in each row. A weight of 3 is the same as three copies of the row.
time : array-like of shape (n_samples,), default=None
    Numbers or dates, in any order. The latest rows then validate, and recent ones count more.
""",
}


@dataclass(kw_only=True, repr=False, eq=False)
class ImplicitRecommender(BaseRecommender):
    """A subclass says in `_learn` how a log becomes its model."""

    user: int | str = 0
    item: int | str = 1
    n_jobs: int | None = None

    _paragraphs = BaseRecommender._paragraphs | PARAGRAPHS
    _accepts: ClassVar = {"n_jobs": accepts.N_JOBS}
    __metadata_request__fit: ClassVar = {"time": True}
    __metadata_request__partial_fit: ClassVar = {"time": True}

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
    ) -> Self:
        """Learn from pairs of a user and an item.

        $interactions

        $returns_self
        """
        self._check_parameters()
        with self._all_or_nothing():
            self._forget()
            table = self._read(X, reset=True)
            id_columns, ids = self._id_columns(), (Ids([]), Ids([]))
            rows = Interactions.of(table, self._names(), id_columns)
            time = None if time is None else read_time(time, table.n_rows)
            self._has_dates = _are_dates(time)
            rows, log = _logged(rows, sample_weight, time, *ids)
            with Reporter(self, X, y, sample_weight).task("fit", 0):
                self._model = self._learn(id_columns, *ids, rows, log)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
    ) -> Self:
        """Add interactions, users and items. The parameters stay as the first fit chose them.

        $interactions

        $returns_self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight, time=time)
        self._check_parameters()
        model = self._model
        for name, fitted in model.scorer.settings.items():
            if getattr(self, name, fitted) not in ("auto", fitted):
                raise ValueError(f"{name} was {fitted!r} in fit. Set it back, or call fit.")
        if (time is None) != (model.scorer.log.time is None):
            needs = "with time, so pass" if time is None else "without time, so drop"
            raise ValueError(f"This model was fitted {needs} time.")
        rows = self._interactions(X)
        time = None if time is None else read_time(time, len(rows.users))
        if _are_dates(time) != getattr(self, "_has_dates", _are_dates(time)):
            form = "dates" if self._has_dates else "numbers"
            raise ValueError(f"time held {form} in fit. Pass {form} again, in the same unit.")
        users, items = Ids(model.users.values), Ids(model.items.values)
        _, new = _logged(rows, sample_weight, time, users, items)
        scorer = model.scorer.updated(model.scorer.log.joined(new), self._n_threads())
        self._model = replace(model, users=users, items=items, scorer=scorer)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the scores by which `recommend` ranks one user's items.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            Pairs, with the columns of `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            A score for each row. That of an unknown item is 0.
        """
        model = self._fitted_model
        return model.scores(self._interactions(X).encode(model), self._n_threads())

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the lists' NDCG at 10 against the held-out pairs in X that have some weight."""
        try:
            return super().score(X, sample_weight=sample_weight)
        except NothingToFind as error:  # scikit-learn expects a score for the training rows too
            warn(f"The score is 0. {error}")
            return 0.0

    def _learn(
        self, id_columns: tuple[int, int], users: Ids, items: Ids, rows: Interactions, log: Log
    ) -> ScorerModel:
        """`log` has a row for each of `rows`, and is not merged yet."""
        raise NotImplementedError


def _are_dates(time: np.ndarray | None) -> bool:
    return time is not None and time.dtype.kind in "mM"


def _logged(
    rows: Interactions, sample_weight: Any, time: np.ndarray | None, users: Ids, items: Ids
) -> tuple[Interactions, Log]:
    """The rows that count, and their codes. `users` and `items` gain the new ids."""
    weights = row_weights(sample_weight, len(rows.users))
    kept = rows.usable(weights)
    rows = rows.take(kept)
    codes = users.learn(rows.users, "user"), items.learn(rows.items, "item")
    days = None if time is None else in_days(time[kept])
    return rows, Log((len(users), len(items)), *codes, weights[kept], days)


@dataclass(kw_only=True, repr=False, eq=False)
class RetrievalModel(ImplicitRecommender):
    """An estimator of one kind of `Scorer`, whose settings are its parameters."""

    count_power: float | str = "auto"
    half_life: float | str | None = "auto"
    trend: float | str = "auto"

    _kind: ClassVar[type[Scorer]]
    _accepts: ClassVar = {
        "count_power": AUTO | accepts.real("a number from 0 to 1", lambda v: 0 <= v <= 1),
        "half_life": AUTO | accepts.NONE | accepts.RATE,
        "trend": AUTO | UP_TO_2,
    }

    def _grids(self, log: Log) -> dict[str, Grid]:
        """The values to try for its own parameters, in the order of the search."""
        raise NotImplementedError

    def _given(self) -> Settings:
        unused = "user", "item", "n_jobs"
        return {name: value for name, value in self.get_params().items() if name not in unused}

    def _settle(self, log: Log, n_threads: int) -> Settings:
        """All settings, with a value for each "auto"."""
        given, grids = self._given(), self._grids(log) | shared_grids(log)
        grids = {name: grid for name, grid in grids.items() if given[name] == "auto"}
        self.auto_params_ = choose(self._kind, log, given, grids, n_threads)
        return given | self.auto_params_

    def _learn(
        self, id_columns: tuple[int, int], users: Ids, items: Ids, rows: Interactions, log: Log
    ) -> ScorerModel:
        log, n_threads = log.merged(), self._n_threads()
        scorer = self._kind.learn(log, self._settle(log, n_threads), n_threads)
        return ScorerModel(id_columns, users, items, scorer)

    def _load_model(self, state: dict[str, Any]) -> ScorerModel:
        return ScorerModel.from_state(state, self._kind, self.n_features_in_)
