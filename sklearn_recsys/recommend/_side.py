"""What the model knows of its users, or of its items.

A *term* stands for a set of features: first what they add to a score by themselves, then the sum
of their factors. The score of two sets together is the first number of their `join`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.stored import require, stored_array
from ._features import Features
from ._ids import Ids
from ._lists import Lists


def terms_of(X: Any, parameters: np.ndarray, interacts: bool) -> np.ndarray:
    """The term of each row of X. `interacts` says whether a row's features form pairs."""
    terms = X @ parameters
    if interacts and X.nnz:
        used = np.unique(X.indices)
        squares = np.zeros(len(parameters))
        squares[used] = dots(parameters[used], parameters[used])
        terms[:, 0] += (dots(terms, terms) - X.power(2) @ squares) / 2
    return terms


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...f,...f->...", a[..., 1:], b[..., 1:])


def join(a: np.ndarray, b: np.ndarray, interacts: bool = True) -> np.ndarray:
    terms = a + b
    if interacts:
        terms[..., 0] += dots(a, b)
    return terms


@dataclass
class Side:
    """`terms` and `support` have a row for each id, and then room for more."""

    ids: Ids
    terms: np.ndarray
    support: np.ndarray  # the weight of the rows that each id was learned from
    features: Features
    described: Lists  # the encoded features of each id
    stranger: np.ndarray  # the term of an unknown id
    prior_mean: np.ndarray  # an id's own parameters are about this + prior_root @ a unit normal
    prior_root: np.ndarray
    background: np.ndarray  # with positives alone, terms that stand for the whole side

    def terms_at(self, codes: np.ndarray) -> np.ndarray:
        terms = self.terms[codes]
        terms[codes < 0] = self.stranger
        return terms

    def features_at(self, codes: np.ndarray) -> Any:
        return self.described.take(codes, len(self.features.parameters))

    def add(self, new: list[Any]) -> None:
        missing = len(self.ids) + len(new) - len(self.terms)
        if missing > 0:
            room = max(missing, len(self.terms) // 4)
            self.terms = np.pad(self.terms, [(0, room), (0, 0)])
            self.support = np.pad(self.support, (0, room))
        self.ids.extend(new)

    def to_state(self) -> dict[str, Any]:
        n_ids = len(self.ids)
        arrays = ("stranger", "prior_mean", "prior_root", "background")
        return (
            self.ids.to_state()
            | self.features.to_state()
            | {name: getattr(self, name)[:n_ids].copy() for name in ("terms", "support")}
            | {name: getattr(self, name).copy() for name in arrays}
            | {"described": self.described.to_state((n_ids, len(self.features.parameters)))}
        )

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Side":
        ids, features = Ids.from_state(state), Features.from_state(state, width)
        shapes = {
            "terms": (len(ids), width),
            "support": (len(ids),),
            "stranger": (width,),
            "prior_mean": (width,),
            "prior_root": (width, None),
            "background": (None, width),
        }
        arrays = {name: stored_array(state, name, np.float64, shapes[name]) for name in shapes}
        require(len(ids) and arrays["support"].min() >= 0, "a support is negative")
        shape = len(ids), len(features.parameters)
        described = Lists.from_state(state["described"], shape, float)
        return cls(ids, features=features, described=described, **arrays)
