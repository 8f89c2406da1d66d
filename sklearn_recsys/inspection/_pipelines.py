"""Finds the model in a Pipeline, and the way from the user's rows to what the model reads."""

from contextlib import suppress
from typing import Any, NamedTuple

import scipy.sparse as sp
from sklearn.pipeline import FeatureUnion

from .._base.pipelines import steps_of, thawed
from .._base.supervised import Supervised
from ..boosting import LeafEncoder
from ..fm._base import Factorization
from ..linear._base import Linear
from ..preprocessing import FieldHasher
from ..recommend._base import BaseRecommender


class Part(NamedTuple):
    """An encoder's output, which times `weight` fills `columns` of the model's input."""

    encoder: FieldHasher | LeafEncoder
    matrix: Any
    columns: slice
    weight: float


class Input(NamedTuple):
    """`X` is checked. If there are `parts`, they made it from `raw`."""

    X: Any
    raw: Any
    parts: list[Part]


def final_model(estimator: Any, *, for_history: bool = False) -> Any:
    """A `Recommender` has the loss history of its FM, and nothing else to look into."""
    model = steps_of(estimator, thaw=True)[-1]
    if isinstance(model, BaseRecommender) and not (isinstance(model, Supervised) and for_history):
        raise TypeError(
            f"{type(model).__name__} scores pairs of ids, and has no features to inspect. To see "
            "what it has learned, use its similar_items, or metrics.top_k_report."
        )
    if not isinstance(model, Supervised):
        raise TypeError(
            "Expected a model of sklearn_recsys, or a Pipeline that ends in one, but got "
            f"{type(model).__name__}. For a search, pass its best_estimator_."
        )
    model._check_fitted()
    return model


def input_names(estimator: Any) -> list[str] | None:
    """Of the columns that the model reads, if it or the steps before it know them."""
    *transformers, model = steps_of(estimator, thaw=True)
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        with suppress(AttributeError):  # how scikit-learn says that a step has no names
            given = None
            for transformer in transformers:
                given = transformer.get_feature_names_out(given)
            names = given
    return None if names is None else [str(name) for name in names]


def _encoders(step: Any, model: Any) -> list[tuple[Any, float]]:
    """Those of the step before the model, with their weights, if they lead back to raw columns."""
    found = [(step, 1.0)]
    if isinstance(step, FeatureUnion):
        weights, members = step.transformer_weights or {}, step.transformer_list
        found = [(thawed(m), weights.get(name, 1.0)) for name, m in members if m != "drop"]
    # Trees also credit the hashed columns that a row lacks, and nothing tells whose those are.
    leads_back = isinstance(model, Linear) or (
        isinstance(model, Factorization) and any(isinstance(m, FieldHasher) for m, _ in found)
    )
    are_ours = all(isinstance(m, FieldHasher | LeafEncoder) for m, _ in found)
    return found if leads_back and are_ours else []


def model_input(estimator: Any, X: Any) -> Input:
    *transformers, model = steps_of(estimator, thaw=True)
    encoders = _encoders(transformers[-1], model) if transformers else []
    for transformer in transformers[:-1] if encoders else transformers:
        X = transformer.transform(X)
    parts, start = [], 0
    for encoder, weight in encoders:
        matrix = encoder.transform(X)
        parts.append(Part(encoder, matrix, slice(start, start + matrix.shape[1]), weight))
        start += matrix.shape[1]
    encoded = sp.hstack([part.matrix * part.weight for part in parts], "csr") if parts else X
    return Input(model._check_X(encoded), X, parts)
