"""Which estimators can be exported, and how steps follow each other in a graph."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion

from .._base.pipelines import steps_of
from ..boosting import LeafEncoder
from ..boosting._booster import Booster
from ..boosting._init import TINY
from ..decision_tree import C45Classifier
from ..decision_tree._estimator import DecisionTree
from ..fm._base import Factorization
from ..linear._base import Linear
from ..preprocessing import FieldHasher
from ._bits import as_float32
from ._graph import Tensor
from ._hashing import hashed_rows
from ._machines import fm_scores, linear_scores
from ._outputs import predictions
from ._recommenders import RECOMMENDERS
from ._rows import Rows, SparseRows
from ._trees import booster_scores, leaf_rows, tree_values

MODELS, ENCODERS = (Linear, Factorization, Booster, DecisionTree), (FieldHasher, LeafEncoder)
CURES = {
    "C45Classifier": (
        "it sends fractions of a row with a missing value down every branch, and ONNX's trees "
        "take one. Fit CARTClassifier or ID3Classifier instead."
    ),
    **dict.fromkeys(
        ("EASE", "ItemNeighbors", "TwoStageRecommender"),
        "its lists do not come from a vector for each user and item. Serve it from Python, or fit "
        "ImplicitALS or Recommender instead.",
    ),
}
OTHER_CURE = (
    "only the estimators of sklearn_recsys can be, alone or in a Pipeline or FeatureUnion. If it "
    "wraps one of those, export that one, or try skl2onnx.to_onnx."
)


def _members(union: FeatureUnion) -> dict[str, Any]:
    return {name: member for name, member in union.transformer_list if member != "drop"}


def check_exportable(estimator: Any, *, is_encoded: bool = False, encodes: bool = False) -> None:
    """`is_encoded` says that an encoder comes before, and `encodes` that a model comes after."""
    steps = steps_of(estimator, thaw=True)
    for i, step in enumerate(steps):
        _check_step(step, is_encoded or i > 0, encodes or i < len(steps) - 1)


def _check_step(step: Any, is_encoded: bool, encodes: bool) -> None:
    if isinstance(step, FeatureUnion) and _members(step):
        for member in _members(step).values():
            check_exportable(member, is_encoded=is_encoded, encodes=True)
        return
    name = repr(step) if isinstance(step, str) else type(step).__name__
    kinds = ENCODERS if encodes else (*ENCODERS, *MODELS, *(() if is_encoded else RECOMMENDERS))
    if not isinstance(step, kinds) or isinstance(step, C45Classifier):
        cures = (CURES[base.__name__] for base in type(step).__mro__ if base.__name__ in CURES)
        raise TypeError(f"{name} cannot be exported to ONNX: {next(cures, OTHER_CURE)}")
    step._check_fitted()
    if isinstance(step, FieldHasher) and is_encoded:
        raise TypeError("FieldHasher cannot be exported to ONNX after another step. Put it first.")
    if isinstance(step, FieldHasher) and step.text_features is not None and len(step.text_features):
        raise ValueError(
            f"The text_features {list(step.text_features)} of FieldHasher cannot be exported to "
            "ONNX, which lacks Unicode's normalization and case folding. Split the text yourself, "
            "and fit on lists of words in categorical_features."
        )
    if hasattr(step, "init_"):
        try:
            check_exportable(step.init_, is_encoded=is_encoded)
            if not isinstance(steps_of(step.init_, thaw=True)[-1], MODELS):
                raise TypeError("a recommender gives lists")
        except TypeError as error:
            raise ValueError(
                f"A booster whose init is a {type(step.init_).__name__} cannot be exported to "
                "ONNX. Pass that estimator's raw scores to fit as offset instead."
            ) from error


def readers_of(estimator: Any) -> Iterator[Any]:
    """The steps that read the raw rows."""
    first = steps_of(estimator, thaw=True)[0]
    if isinstance(first, FeatureUnion):
        for member in _members(first).values():
            yield from readers_of(member)
        return
    yield first
    if hasattr(first, "init_"):
        yield from readers_of(first.init_)


def convert(estimator: Any, rows: Rows) -> Any:
    """Write it into the graph. A model gives its raw scores, and an encoder sparse rows."""
    for step in steps_of(estimator, thaw=True):
        width = getattr(step, "n_features_in_", rows.width)
        if isinstance(rows, SparseRows) and width != rows.width:
            raise ValueError(
                f"{type(step).__name__} was fitted on {width} columns, but the step "
                f"before it gives {rows.width}. Fit the whole Pipeline again."
            )
        kind = next(base for base in type(step).__mro__ if base in CONVERTERS)
        rows = CONVERTERS[kind](step, rows)
    return rows


def _union_rows(union: FeatureUnion, rows: Rows) -> SparseRows:
    indices, values, width = [], [], 0
    for name, member in _members(union).items():
        part, weight = convert(member, rows), (union.transformer_weights or {}).get(name, 1)
        indices.append(part.indices + width)
        if (np.float32(1) * weight).dtype == np.float32:  # the type that SciPy multiplies in
            values.append(as_float32(part.values * float(np.float32(weight))))
        else:
            values.append(part.values * float(weight))
        width += part.width
    return SparseRows(rows.graph.side_by_side(indices), rows.graph.side_by_side(values), width)


def _boosted_scores(booster: Booster, rows: Rows) -> Tensor:
    """With `init`, as `init_scores` takes that estimator's predictions."""
    scores, objective = booster_scores(booster._model, rows), booster._model.objective
    if not hasattr(booster, "init_"):
        return scores
    last = steps_of(booster.init_, thaw=True)[-1]
    *labels, start = predictions(last, convert(booster.init_, rows))
    if labels and not objective.n_classes:
        raise ValueError("A regressor whose init is a classifier cannot be exported to ONNX.")
    start = start.columns([1]) if objective.n_classes == 2 else start
    if objective.kind.link == "identity":
        return scores + start
    start = (start < TINY).where(TINY, start)
    if objective.kind.link == "logit":
        start = (start >= 1 - TINY).where(1 - TINY, start)
        start /= rows.graph.constant(1.0) - start
    return scores + start.apply("Log")


CONVERTERS: dict[type, Callable[[Any, Rows], Any]] = {
    FieldHasher: hashed_rows,
    LeafEncoder: leaf_rows,
    FeatureUnion: _union_rows,
    Linear: lambda step, rows: linear_scores(step._model, rows),
    Factorization: lambda step, rows: fm_scores(step._model, rows),
    Booster: _boosted_scores,
    DecisionTree: lambda step, rows: tree_values(step._model, rows),
}
