"""Damaged state is refused on load, before a kernel can trust it."""

import pickle

import numpy as np
import pytest
from storage.cases import CASES

from support import snapshot

# FieldHasher learns nothing.
MODELS = [name for name, case in CASES.items() if hasattr(case.steps[-1], "predict")]
BOOSTERS = [name for name in MODELS if hasattr(CASES[name].steps[-1], "staged_predict")]


class Stored:
    """Pickles as a model with the given state would."""

    def __init__(self, model, state):
        self.parts = object.__new__, (type(model),), state

    def __reduce__(self):
        return self.parts


def is_refused(model, part, key, value):
    """None takes the key out."""
    state = snapshot(model)
    state[part][key] = value
    if value is None:
        del state[part][key]
    try:
        pickle.loads(pickle.dumps(Stored(model, state)))
    except ValueError as error:
        return "is damaged" in str(error)
    return False


def damages(value):
    yield "missing", None
    if not isinstance(value, np.ndarray) or not value.size:
        return
    for axis in range(value.ndim):
        yield f"short axis {axis}", np.delete(value, 0, axis)
        yield f"long axis {axis}", np.concatenate([value, value], axis)
    yield "a list", value.tolist()
    if value.dtype.kind in "fi":
        spoiled = value.copy()
        spoiled.flat[-1] = np.nan if value.dtype.kind == "f" else -5
        yield "a bad number", spoiled


@pytest.mark.parametrize("name", MODELS)
def test_each_part_of_a_model_is_checked(name):
    model = CASES[name].fitted()[-1]
    assert not is_refused(model, "model", "a key that nothing reads", 1)
    unnoticed = [
        (key, kind)
        for key, value in snapshot(model)["model"].items()
        for kind, damaged in damages(value)
        if not is_refused(model, "model", key, damaged)
    ]
    assert set(unnoticed) <= {("gain", "a bad number")}  # a gain may overflow; no kernel reads it


@pytest.mark.parametrize("name", MODELS)
def test_attributes_must_match_the_model(name):
    model = CASES[name].fitted()[-1]
    changes = [("n_features_in_", width) for width in (None, -1, 2**40, 4.5, "4")]
    for key in ("classes_", "feature_names_in_", "fields_", "feature_groups_"):
        if (value := getattr(model, key, None)) is not None:
            changes += [(key, value[:-1]), (key, value[:, None]), (key, value.tolist())]
    assert [change for change in changes if not is_refused(model, "attributes", *change)] == []


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_tree_must_be_a_tree(name):
    model = CASES[name].fitted()[-1]
    state = snapshot(model)["model"]
    n_nodes, leaf = state["roots"][1], np.flatnonzero(state["left"] == 0)[0]
    for key, node, value in [
        ("left", 0, n_nodes - 1),  # the right child lies in the next tree
        ("left", 0, 2**31 - 1),
        ("left", leaf, leaf),  # its own child
        ("left", n_nodes - 1, 1),  # a cycle through an ancestor
        ("left", 0, 0),  # nodes that nothing leads to
        ("column", 0, model.n_features_in_ + 2 * len(model.statistic_groups_)),
    ]:
        damaged = state[key].copy()
        damaged[node] = value
        assert is_refused(model, "model", key, damaged), (key, node, value)
