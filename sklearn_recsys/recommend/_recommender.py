"""The public face of the package."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from .._base.callbacks import Reporter
from .._base.supervised import PredictsClasses
from .._core import parameters as accepts
from .._data.targets import check_vector, row_weights
from ..metrics import ndcg_at_k
from ._base import BaseRecommender
from ._fitting import Training
from ._held_out import judge
from ._ids import has_id
from ._log import warn_of_rows
from ._search import Best
from ._tables import length

if_clicks = available_if(lambda recommender: recommender._classifies())


class Recommender(BaseRecommender):
    """Lists of items for users, from ratings, clicks or positives alone.

    It encodes ids and tables for a factorization machine, fits it, and keeps a vector for each user
    and item. Ids are matched by value, so 3, 3.0 and "3" are one, and come back as they were given.

    Parameters
    ----------
    estimator : FMRegressor, FMClassifier or None, default=None
        The machine, of degree 2: a regressor for ratings, or a classifier for clicks and for
        positives alone. None is ``FMRegressor()`` if `fit` gets y, and otherwise
        ``FMClassifier(n_factors=64, max_iter=30)``.
    user : str or int, default=0
        The name or position of the column of X that holds the users.
    item : str or int, default=1
        The same for the items. All other columns of X are features of the context.
    user_features : data frame, array, dict of columns or list of dicts, default=None
        A row for each user. Its id column has the same name as in X or, if X has no names, comes
        first. The others may hold text, numbers, lists and gaps.
    item_features : data frame, array, dict of columns or list of dicts, default=None
        The same for the items. Those that X lacks are recommended by their features.
    n_negatives : int, default=32
        With positives alone, how many sampled items each one competes with. 1 is BPR.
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
        The number of passes that the machine made.
    train_loss_, validation_loss_ : ndarray
        The machine's loss after each pass.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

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

    decision_function = if_clicks(PredictsClasses.decision_function)
    predict_proba = if_clicks(PredictsClasses.predict_proba)

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from pairs of a user and an item.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The users, the items, and any context. Rows that lack an id are left out.
        y : array-like of shape (n_samples,), default=None
            Ratings or clicks. None means that each row is a positive.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before the call.
        """
        self._check_parameters()
        fm = self._new_machine(y is not None)
        with self._all_or_nothing():
            self._forget()
            table, reporter = self._read(X, reset=True), Reporter(self, X, y, sample_weight)
            id_columns = self._id_columns()
            log, targets, weights = self._evidence(table, y, sample_weight, id_columns)
            if len(getattr(self, "classes_", ())) > 2:
                raise ValueError(
                    f"Only binary classification is supported, and y has {len(self.classes_)} "
                    "classes. For ratings, use Recommender(FMRegressor())."
                )
            has_ids = has_id(log.users, "user") & has_id(log.items, "item")
            rows = np.flatnonzero(has_ids & (weights > 0))
            if not len(rows):
                raise ValueError("No row of X has a user and an item. Check those two parameters.")
            warn_of_rows(~has_ids, "they lack a user or an item.")
            tables = self._side_tables(id_columns)
            training = Training(log.take(rows), weights[rows], tables, id_columns)
            n_tasks = fm.max_iter if targets is None else 1
            with reporter.task("fit", n_tasks):
                if targets is None:
                    self._model, self.train_loss_ = training.with_positives(
                        fm, self.n_negatives, reporter
                    )
                    self.validation_loss_ = np.empty(0)
                else:
                    targets = targets[rows]
                    y = self.classes_[targets.astype(np.intp)] if self._classifies() else targets
                    self._model = training.with_targets(fm, y, targets, reporter)
                    self.train_loss_, self.validation_loss_ = fm.train_loss_, fm.validation_loss_
                self.n_iter_ = len(self.train_loss_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the rating, the more probable class or, for positives alone, a ranking score.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            Pairs, with the columns of `fit`. An unknown id counts as the average user or item.

        Returns
        -------
        ndarray of shape (n_samples,)
            A prediction for each row.
        """
        return self._predictions(self._scores(X))

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of ratings or the accuracy of clicks; without y, the lists' NDCG at 10.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            Held-out pairs.
        y : array-like of shape (n_samples,), default=None
            Their ratings or clicks. None means that each row is a positive.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. NDCG counts a row of any positive weight once.

        Returns
        -------
        float
            The higher, the better.
        """
        self._check_fitted()
        if y is None:
            is_relevant = None if sample_weight is None else row_weights(sample_weight, len(X)) > 0
            return ndcg_at_k(*self._judge(X, is_relevant, 10, True, 0), k=10)
        if not self._model.has_targets:
            raise ValueError("This model was fitted on positives alone, so drop y.")
        metric = accuracy_score if self._classifies() else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def _judge(
        self, X: Any, is_relevant: Any, k: int, exclude_seen: bool, min_support: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `metrics.get_top_k_scorer` hands to a ranking metric."""
        self._check_fitted()
        log = self._log(X)
        if is_relevant is not None:
            log = log.take(np.flatnonzero(check_vector(is_relevant, length(log.users))))
        candidates = self._candidates(k, min_support, None)
        return judge(self._model, log, self._encode(log), k, candidates, exclude_seen)

    def recommend(
        self,
        users: Any,
        k: int = 10,
        exclude_seen: bool = True,
        min_support: float = 0,
        candidates: Any = None,
        *,
        return_scores: bool = False,
    ) -> Any:
        """Return each user's best items, as scoring every pair would find them.

        Parameters
        ----------
        users : list of ids, or a table
            A table has the user column of X and any of its context columns. Unknown users get
            the popular items: the most chosen, the most clicked when shown, or the best rated.
        k : int, default=10
            The length of a list. It is shorter where fewer items are eligible.
        exclude_seen : bool, default=True
            Whether to skip the items that share a row with the user in `fit` or a fold-in.
        min_support : float, default=0
            Skip items that were learned from fewer rows than this.
        candidates : list of ids, default=None
            The items to choose from. None means all of `item_ids_`.
        return_scores : bool, default=False
            Whether to return the scores too.

        Returns
        -------
        items : list of ndarray
            For each user, the ids, best first. Ties go to the earlier one in `item_ids_`.
        scores : list of ndarray
            Only with `return_scores`: what `predict` gives or, for clicks, the probability.
        """
        accepts.BOOLEAN.check("exclude_seen", exclude_seen)
        queries = self._queries(users)
        codes = self._candidates(k, min_support, candidates)
        best = self._model.recommend(*queries, k, codes, exclude_seen)
        if return_scores:
            raw, objective = best.scores.reshape(-1, 1), self._model.objective
            scores = expit(raw) if objective.n_classes else objective.values(raw)
            best = best._replace(scores=scores.reshape(best.items.shape))
        return self._lists(best, return_scores)

    def similar_items(
        self,
        items: Any,
        k: int = 10,
        min_support: float = 0,
        candidates: Any = None,
        *,
        return_scores: bool = False,
    ) -> Any:
        """Return the items that appeal to the same users as each of some items.

        Parameters
        ----------
        items : list of ids
            Known items. None is listed as similar to itself.
        k, min_support, candidates, return_scores
            As in `recommend`.

        Returns
        -------
        items : list of ndarray
            For each item, the ids, most similar first.
        scores : list of ndarray
            Only with `return_scores`: the cosine of the factors, taken about the average item's.
        """
        codes = self._known_items(items, "items")
        best = self._model.similar_items(codes, k, self._candidates(k, min_support, candidates))
        return self._lists(best, return_scores)

    def _lists(self, best: Best, return_scores: bool) -> Any:
        lengths = np.count_nonzero(best.items >= 0, axis=1).tolist()

        def cut(rows: np.ndarray) -> list[np.ndarray]:
            return [row[:n] for row, n in zip(rows, lengths, strict=True)]

        items = cut(self.item_ids_[best.items])
        return (items, cut(best.scores)) if return_scores else items

    def fold_in_users(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any = None,
    ) -> Self:
        """Add or update some users. Nothing about any other user or any item changes.

        Parameters
        ----------
        X, y, sample_weight : default=None
            As in `fit`. Each user in X is learned anew from these rows alone, so give a known
            user's whole history. Rows with an unknown item are left out, with a warning.
        features : data frame, array, dict of columns or list of dicts, default=None
            Rows like those of `user_features`, which replace any earlier ones.

        Returns
        -------
        self
            The updated estimator. After an error, it is as it was before the call.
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

        Parameters
        ----------
        X, y, sample_weight : default=None
            As in `fit`. Each item in X is learned anew from these rows alone, so give a known
            item's whole history. Rows with an unknown user are left out, with a warning.
        features : data frame, array, dict of columns or list of dicts, default=None
            Rows like those of `item_features`, which replace any earlier ones.

        Returns
        -------
        self
            The updated estimator. After an error, it is as it was before the call.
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

    @property
    def user_ids_(self) -> np.ndarray:
        """The known users."""
        self._check_fitted()
        return self._model.users.ids.array()

    @property
    def item_ids_(self) -> np.ndarray:
        """The known items."""
        self._check_fitted()
        return self._model.items.ids.array()

    @property
    def item_support_(self) -> np.ndarray:
        """The weight of the rows behind each item."""
        n_items = len(self.item_ids_)
        return self._model.items.support[:n_items].copy()
