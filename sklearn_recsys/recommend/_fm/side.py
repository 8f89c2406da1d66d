"""What the model knows of its users, or of its items.

An embedding stands for a set of features. Its first number is the bias: what the features add to a
score by themselves. The rest is the sum of their factors. The score of two sets together is the
bias of their `join`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.stored import require, stored_array
from .._ids import Ids
from .._lists import Lists
from .features import Features

# The stored key of each array of a `Side`.
KEYS = {
    "embeddings": "terms",
    "support": "support",
    "cold_start": "stranger",
    "prior_mean": "prior_mean",
    "prior_root": "prior_root",
    "background": "background",
}


def embed(X: Any, parameters: np.ndarray, interacts: bool) -> np.ndarray:
    """The embedding of each row of X. `interacts` says whether a row's features form pairs."""
    embeddings = X @ parameters
    if interacts and X.nnz:
        used = np.unique(X.indices)
        squares = np.zeros(len(parameters))
        squares[used] = dots(parameters[used], parameters[used])
        embeddings[:, 0] += (dots(embeddings, embeddings) - X.power(2) @ squares) / 2
    return embeddings


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...f,...f->...", a[..., 1:], b[..., 1:])


def join(a: np.ndarray, b: np.ndarray, interacts: bool = True) -> np.ndarray:
    embeddings = a + b
    if interacts:
        embeddings[..., 0] += dots(a, b)
    return embeddings


@dataclass
class Side:
    """`embeddings` and `support` have a row for each id, and then room for more."""

    ids: Ids
    embeddings: np.ndarray
    support: np.ndarray  # the weight of the rows that each id was learned from
    features: Features
    side_features: Lists  # encoded, for each id
    cold_start: np.ndarray  # the embedding of an id that is unknown
    prior_mean: np.ndarray  # an id's own parameters are about this + prior_root @ a unit normal
    prior_root: np.ndarray
    background: np.ndarray  # with implicit feedback, embeddings that stand for the whole side

    def embeddings_at(self, codes: np.ndarray) -> np.ndarray:
        embeddings = self.embeddings[codes]
        embeddings[codes < 0] = self.cold_start
        return embeddings

    def features_at(self, codes: np.ndarray) -> Any:
        return self.side_features.take(codes, len(self.features.parameters))

    def add(self, new: list[Any]) -> None:
        missing = len(self.ids) + len(new) - len(self.embeddings)
        if missing > 0:
            room = max(missing, len(self.embeddings) // 4)
            self.embeddings = np.pad(self.embeddings, [(0, room), (0, 0)])
            self.support = np.pad(self.support, (0, room))
        self.ids.extend(new)

    def to_state(self) -> dict[str, Any]:
        n_ids = len(self.ids)
        arrays = {key: getattr(self, name) for name, key in KEYS.items()}
        arrays |= {"terms": self.embeddings[:n_ids], "support": self.support[:n_ids]}
        return (
            self.ids.to_state()
            | self.features.to_state()
            | {key: array.copy() for key, array in arrays.items()}
            | {"described": self.side_features.to_state((n_ids, len(self.features.parameters)))}
        )

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Side":
        ids, features = Ids.from_state(state), Features.from_state(state, width)
        shapes = {
            "embeddings": (len(ids), width),
            "support": (len(ids),),
            "cold_start": (width,),
            "prior_mean": (width,),
            "prior_root": (width, None),
            "background": (None, width),
        }
        arrays = {
            name: stored_array(state, KEYS[name], np.float64, shapes[name]) for name in shapes
        }
        require(len(ids) and arrays["support"].min() >= 0, "a support is negative")
        shape = len(ids), len(features.parameters)
        side_features = Lists.from_state(state["described"], shape, float)
        return cls(ids, features=features, side_features=side_features, **arrays)
