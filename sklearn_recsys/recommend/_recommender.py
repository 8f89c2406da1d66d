"""`Recommender`: a factorization machine behind the interface of `BaseRecommender`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._base.callbacks import Reporter
from .._base.logs import DESCRIBE_ROWS, OFFSET
from .._base.supervised import PredictsClasses, Supervised, shifted
from .._base.turns import reads, updates
from .._core import parameters as accepts
from .._core.warn import warn
from .._data.column import Column
from .._data.dataset import Dataset
from .._data.metadata import check_metadata, read_time
from .._data.table import Table
from .._data.targets import row_weights
from .._loss.objective import Objective, needs_positive_targets
from ..fm import FMClassifier, FMRegressor
from ..fm._implicit import N_EPOCHS, N_FACTORS, check_settings, warn_if_small
from ._base import BaseRecommender
from ._fm.fitting import Training
from ._fm.fold_in import Evidence, add_positives, fold_in, with_sessions
from ._fm.model import Model
from ._ids import Ids
from ._interactions import Interactions, Pairs
from ._log import decay, in_days
from ._side_tables import TABLE, read_side_table

FOLD_IN = """
Parameters
----------
X, y, sample_weight : default=None
    As in `fit`. Each {role} in X is learned anew from these rows alone, so give a known
    {role}'s whole history. Rows with an unknown {other} are left out, with a warning.
features : data frame, array, dict of columns or list of dicts, default=None
    Rows like those of `{role}_features`, which replace any earlier ones.
"""

if_clicks = available_if(lambda recommender: recommender._classifies())
if_positives = available_if(lambda recommender: not recommender._model.has_targets)


@dataclass(repr=False, eq=False)
class Recommender(BaseRecommender, Supervised):
    """Lists of items for users, from ratings, clicks or implicit feedback.

    It encodes ids and tables for a factorization machine, fits it, and keeps a vector for each user
    and item. Ids are matched by value, so 3, 3.0 and "3" are one, and come back as they were given.

    Parameters
    ----------
    estimator : FMRegressor, FMClassifier or None, default=None
        The FM, of degree 2: a regressor for ratings, or a classifier for clicks and for
        implicit feedback. None is ``FMRegressor()`` if `fit` gets y, and otherwise
        ``FMClassifier(n_factors=64, max_iter=30)``. For implicit feedback, a classifier that is
        left at its own 8 factors draws a warning.
    user : str or int, default=0
        The name or position of the column of X that holds the users.
    item : str or int, default=1
        The same for the items. All other columns of X are features of the context.
    user_features : data frame, array, dict of columns or list of dicts, default=None
        A row for each user. Its id column has the same name as in X or, if X has no names, comes
        first. The others may hold text, numbers, lists and missing values.
    item_features : data frame, array, dict of columns or list of dicts, default=None
        The same for the items. Those that X lacks are recommended by their features.
    n_negatives : int, default=32
        With implicit feedback, how many negatives are sampled for each row. 1 is BPR.
    half_life : float, default=None
        With `time`, a row that is this much older than its user's latest counts half. It is in days
        for dates. None gives all rows their full weight.
    random_state : int, RandomState or None, default=None
        If it is set, it replaces that of `estimator`.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The ids that the model knows, from X, the tables and fold-ins.
    item_support_ : ndarray of shape (n_items,)
        The number of rows, by weight, that each item was learned from.
    classes_ : ndarray of shape (2,)
        For clicks, the labels. Items are ranked by the probability of the second.
    n_iter_ : int
        The number of epochs that the FM was trained for.
    train_loss_, validation_loss_ : ndarray
        The FM's loss after each epoch.
    $columns

    Examples
    --------
    >>> from sklearn_recsys import Recommender
    >>> bought = [["ann", "tent"], ["ann", "stove"], ["bob", "tent"], ["bob", "stove"],
    ...           ["cy", "pen"], ["cy", "ink"], ["di", "pen"], ["di", "ink"], ["eve", "tent"]]
    >>> model = Recommender(random_state=0).fit(bought)
    >>> model.recommend(["eve"], k=1)
    [array(['stove'], dtype=object)]
    >>> model.fold_in_users([["fay", "ink"]]).recommend(["fay"], k=1)
    [array(['pen'], dtype=object)]
    """

    estimator: Any = None
    _: KW_ONLY
    user: int | str = 0
    item: int | str = 1
    user_features: Any = None
    item_features: Any = None
    n_negatives: int = 32
    half_life: float | None = None
    random_state: int | np.random.RandomState | None = None

    _paragraphs = BaseRecommender._paragraphs | {
        "new_users": FOLD_IN.format(role="user", other="item"),
        "new_items": FOLD_IN.format(role="item", other="user"),
    }
    _adds_items: ClassVar = "fold_in_items"
    _accepts: ClassVar = {
        "estimator": accepts.NONE
        | accepts.instance("an FMRegressor or FMClassifier", FMRegressor, FMClassifier),
        "user_features": TABLE,
        "item_features": TABLE,
        "n_negatives": accepts.integer(1, 10_000),
        "half_life": accepts.NONE | accepts.RATE,
        "random_state": accepts.RANDOM_STATE,
    }
    __metadata_request__fit: ClassVar = DESCRIBE_ROWS
    __metadata_request__predict: ClassVar = OFFSET
    __metadata_request__score: ClassVar = OFFSET
    __metadata_request__predict_proba: ClassVar = OFFSET
    __metadata_request__decision_function: ClassVar = OFFSET

    decision_function = if_clicks(PredictsClasses.decision_function)
    predict_proba = if_clicks(PredictsClasses.predict_proba)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learn from pairs of a user and an item.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The users, the items, and any context. Rows that lack an id are left out.
        y : array-like of shape (n_samples,), default=None
            Ratings or clicks. None means implicit feedback: each row is a positive.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 3 is the same as three copies of the row.
        $groups_and_time
        $offset

        $returns_self
        """
        self._check_parameters()
        _require_targets_for(offset, y)
        if time is None and self.half_life is not None:
            raise ValueError("half_life needs the time of each row. Pass time to fit.")
        fm = self._new_fm(y is not None)
        with self._all_or_nothing():
            self._forget()
            table, reporter = self._read(X, reset=True), Reporter(self, X, y, sample_weight)
            id_columns = self._id_columns()
            pairs, targets, weights = self._evidence(table, y, sample_weight, id_columns)
            if len(getattr(self, "classes_", ())) > 2:
                raise ValueError(
                    f"Only binary classification is supported, and y has {len(self.classes_)} "
                    "classes. For ratings, use Recommender(FMRegressor())."
                )
            if targets is not None and len(targets) > 1 and np.ptp(targets) == 0:
                warn("All of y is equal, so it ranks no item. For implicit feedback, pass no y.")
            described = Dataset(table, weights, groups=groups, time=time, offset=offset)
            described = check_metadata(described, 1)
            rows = pairs.usable(weights)
            pairs, weights = pairs.take(rows), weights[rows]
            if self.half_life is not None:
                days = in_days(read_time(time, table.n_rows)[rows])
                weights = weights * _recency(pairs.users, days, self.half_life)
            training = Training(pairs, weights, self._side_tables(id_columns), id_columns)
            n_tasks = fm.max_iter if targets is None else 1
            with reporter.task("fit", n_tasks):
                if targets is None:
                    self._model, self.train_loss_ = training.with_implicit_feedback(
                        fm, self.n_negatives, reporter
                    )
                    self.validation_loss_ = np.empty(0)
                else:
                    targets = targets[rows]
                    y = self.classes_[targets.astype(np.intp)] if self._classifies() else targets
                    self._model = training.with_targets(
                        fm, described.take(rows).replace(y=y), targets, reporter
                    )
                    self.train_loss_, self.validation_loss_ = fm.train_loss_, fm.validation_loss_
                self.n_iter_ = len(self.train_loss_)
        return self

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the rating, the more probable class or, for implicit feedback, a ranking score.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            Pairs, with the columns of `fit`. An unknown id counts as the average user or item.
        $offset

        Returns
        -------
        ndarray of shape (n_samples,)
            A prediction for each row.
        """
        return self._predictions(shifted(self._scores(X), offset))

    def score(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the R² of ratings or the accuracy of clicks; without y, the lists' NDCG at 10.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            Held-out pairs.
        y : array-like of shape (n_samples,), default=None
            Their ratings or clicks. None means implicit feedback: each row is a positive.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. NDCG counts a row of any positive weight once.
        $offset

        Returns
        -------
        float
            The higher, the better.
        """
        self._check_fitted()
        _require_targets_for(offset, y)
        if y is None:
            return super().score(X, sample_weight=sample_weight)
        if not self._model.has_targets:
            raise ValueError("This model was fitted on positives alone, so drop y.")
        metric = accuracy_score if self._classifies() else r2_score
        return metric(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    @if_positives
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add interactions to a model that was fitted on implicit feedback.

        Their users are folded in with all their items, and so are new items. Known items keep their
        factors. A user's earlier items share the weight of their earlier rows equally.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. y has to be None.

        $returns_self
        """
        self._add_positives(X, y, sample_weight)
        return self

    @updates
    def _add_positives(self, X: Any, y: Any, sample_weight: Any) -> None:
        if y is not None:
            raise ValueError("This model was fitted on positives alone, so drop y.")
        rows = self._interactions(X)
        weights = row_weights(sample_weight, len(rows.users))
        kept = rows.usable(weights)
        add_positives(self._model, rows.take(kept), weights[kept])

    def fold_in_users(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any = None,
    ) -> Self:
        """Add or update some users. Nothing about any other user or any item changes.

        $new_users

        $returns_self
        """
        self._fold_in("user", X, y, sample_weight, features)
        return self

    def fold_in_items(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any = None,
    ) -> Self:
        """Add or update some items. The score of every other pair stays as it is.

        $new_items

        $returns_self
        """
        self._fold_in("item", X, y, sample_weight, features)
        return self

    def user_vectors(self, users: Any = None) -> np.ndarray:
        """Return the queries for an inner-product index of `item_vectors`.

        Parameters
        ----------
        users : list of ids, or a table, default=None
            As in `recommend`. None means all of `user_ids_`.

        Returns
        -------
        ndarray of shape (n_users, n_dimensions)
            The dot product with an item's vector is the pair's raw score.
        """
        queries = self._queries(self.user_ids_ if users is None else users)
        return self._model.query_vectors(*queries)

    def item_vectors(self, items: Any = None) -> np.ndarray:
        """Return the vectors to put into an inner-product index.

        Parameters
        ----------
        items : list of ids, default=None
            Known items. None means all of `item_ids_`.

        Returns
        -------
        ndarray of shape (n_items, n_dimensions)
            The factors, and two more columns that carry the biases.
        """
        codes = self._known_items(self.item_ids_ if items is None else items, "items")
        return self._model.item_vectors(codes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._classifies():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        elif isinstance(self.estimator, FMRegressor):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.required = True
            tags.target_tags.positive_only = needs_positive_targets(self.estimator.loss)
        return tags

    def _classifies(self) -> bool:
        if self.__sklearn_is_fitted__():
            return bool(self._model.objective.n_classes)
        return isinstance(self.estimator, FMClassifier)

    def _regression_hint(self) -> str:
        return "Recommender(FMRegressor())"

    def _new_objective(self) -> Objective:
        if self.__sklearn_is_fitted__():
            return self._model.objective
        return Objective(getattr(self.estimator, "loss", "squared_error"))

    @reads
    def __getstate__(self) -> dict[str, Any]:
        return self._with_plain_tables(super().__getstate__())

    def _load_model(self, state: dict[str, Any]) -> Model:
        return Model.from_state(state, self._load_objective(state), self.n_features_in_)

    def _new_fm(self, has_targets: bool) -> Any:
        if self.estimator is not None:
            fm = clone(self.estimator)
        else:
            fm = (
                FMRegressor()
                if has_targets
                else FMClassifier(n_factors=N_FACTORS, max_iter=N_EPOCHS)
            )
        if self.random_state is not None:
            fm.random_state = self.random_state
        fm._check_parameters()
        if not has_targets and is_regressor(fm):
            raise ValueError(
                "Recommender(FMRegressor()) requires y to be passed, but the target y is None. "
                "For positives alone, use Recommender() or Recommender(FMClassifier())."
            )
        if not has_targets:
            check_settings(fm)
            warn_if_small(fm)
        elif fm.degree != 2:
            raise ValueError("Recommender needs degree=2, whose scores are one dot product.")
        elif is_classifier(fm) and fm.solver == "mcmc":
            raise ValueError(
                'The probabilities of FMClassifier(solver="mcmc") do not follow one dot product, '
                'which Recommender needs. Use solver="adagrad" or "als".'
            )
        return fm

    def _as_users(self, sessions: Any) -> tuple[Model, np.ndarray]:
        if self._model.has_targets:
            raise ValueError(
                "This model was fitted with y, which sessions lack. Use fold_in_users."
            )
        codes = np.where(np.diff(sessions.indptr) > 0, np.arange(sessions.shape[0]), -1)
        return with_sessions(self._model, sessions), codes

    def _evidence(self, table: Table, y: Any, weights: Any, ids: tuple[int, int]) -> Evidence:
        weights = row_weights(weights, table.shape[0])
        targets = None if y is None else self._check_data(Dataset(table, y)).y
        return Evidence(Interactions.of(table, self._names(), ids), targets, weights)

    def _check_X(self, X: Any) -> Pairs:
        return self._interactions(X).encode(self._model)

    def _reported(self, scores: np.ndarray) -> np.ndarray:
        raw, objective = scores.reshape(-1, 1), self._model.objective
        return (expit(raw) if objective.n_classes else objective.values(raw)).reshape(scores.shape)

    def _fold_in(self, role: str, X: Any, y: Any, weights: Any, features: Any) -> None:
        self._check_fitted()
        TABLE.check("features", features)
        model = self._model
        if X is None and (features is None or y is not None or weights is not None):
            raise ValueError("A fold-in needs rows in X, or a table in features and nothing else.")
        if X is not None and (y is not None) != model.has_targets:
            needs = "with y, so it needs" if model.has_targets else "on positives alone, so drop"
            raise ValueError(f"This model was fitted {needs} y.")
        no_ids = Column(role, np.empty(0))
        evidence = Evidence(Interactions(no_ids, no_ids, {}), None, np.empty(0))
        if X is not None:
            evidence = self._evidence(self._read(X, reset=False), y, weights, model.id_columns)
        name = self._id_name(model.id_columns[role == "item"])
        fold_in(model, role, evidence, read_side_table(features, name, "features"))


def _require_targets_for(offset: Any, y: Any) -> None:
    if y is None and offset is not None:
        raise ValueError("An offset shifts the score of a rating or a click, so it needs y.")


def _recency(users: Column, days: np.ndarray, half_life: float) -> np.ndarray:
    codes = Ids([]).learn(users, "user")
    latest = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(latest, codes, days)
    return decay(latest[codes] - days, half_life)
