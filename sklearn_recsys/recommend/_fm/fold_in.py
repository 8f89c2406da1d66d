"""New users or items, learned while everything else stays fixed.

A score is linear in one id's own parameters, so each id is a small convex problem. With ratings
or clicks, its prior is the normal distribution that the trained ids of its side follow.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from ..._core.interrupts import uninterrupted
from ..._loss.objective import Objective
from ...fm._implicit import penalty_of
from .._ids import Ids, id_entries
from .._interactions import Interactions, as_column, warn_of_rows
from .._side_tables import SideTable
from .model import Model
from .side import Side, dots, embed, join

OVERFLOWED = "The fold-in overflowed. Scale y and the weights as they were in fit."
MAX_STEPS = 50
EXTRA_ROWS = 5  # the penalty of training alone lets a few positives say too much
# From scores to each row's loss, gradient and Hessian.
Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Evidence(NamedTuple):
    """Rows to learn from. Without targets, they are implicit feedback."""

    interactions: Interactions
    targets: np.ndarray | None
    weights: np.ndarray


class _Rows(NamedTuple):
    """The rows of one id: the embeddings of the other side and of the context."""

    partners: np.ndarray
    context: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def fold_in(model: Model, role: str, evidence: Evidence, table: SideTable) -> None:
    """Nothing in the model changes until all is computed."""
    is_user, (raw, targets, weights) = role == "user", evidence
    side, other = (model.users, model.items) if is_user else (model.items, model.users)
    column, partner_column = raw[:2] if is_user else raw[1::-1]
    other_role = "item" if is_user else "user"
    batch = Ids.among(id_entries(column, role).values + table.ids)
    owners = batch.encode(column, role)
    partners = other.ids.encode(partner_column, other_role, partner_column.name)
    is_left_out = (owners < 0) | (partners < 0)
    warn_of_rows(
        is_left_out,
        f"they lack an id, or their {other_role} is unknown. Add it with fold_in_{other_role}s.",
    )
    rows = np.flatnonzero(~is_left_out & (weights > 0))
    rows = rows[np.argsort(owners[rows], kind="stable")]
    bounds = np.searchsorted(owners[rows], np.arange(len(batch) + 1))
    context = model.context.encode(raw.context, len(weights))

    codes = side.ids.codes_of(batch.values)
    own = _own_parameters(side, codes, model.has_targets)
    side_features = _side_features(side, codes, batch.codes_of(table.ids), table)
    features = embed(side_features, side.features.parameters, model.has_targets)
    support = side.support[codes] * (codes >= 0)
    targets = np.ones(len(weights)) if targets is None else targets
    solve = partial(_solve if model.has_targets else _solve_implicit, model, side)
    for owner in np.flatnonzero(np.diff(bounds)):
        part = rows[bounds[owner] : bounds[owner + 1]]
        embeddings = other.embeddings[partners[part]], model.embed_context(context[part])
        own[owner] = solve(features[owner], _Rows(*embeddings, targets[part], weights[part]))
        support[owner] = weights[part].sum()
    updated = join(own, features, model.has_targets)
    if not np.isfinite(updated).all():
        raise ValueError(OVERFLOWED)

    new = np.flatnonzero(codes < 0)
    codes[new] = len(side.ids) + np.arange(len(new))
    pairs = codes[owners[rows]], partners[rows]
    with uninterrupted():
        side.add([batch.values[position] for position in new])
        side.embeddings[codes], side.support[codes] = updated, support
        side.side_features.replace(codes, side_features)
        if not is_user:
            model.indexes.clear()
        _mark_seen(model, *(pairs if is_user else pairs[::-1]))


def with_sessions(model: Model, sessions: Any) -> Model:
    """A model of implicit feedback whose only users are the rows of this CSR matrix."""
    embeddings = np.zeros((sessions.shape[0], len(model.users.cold_start)))
    for row in np.flatnonzero(np.diff(sessions.indptr)):
        items = model.items.embeddings[sessions.indices[slice(*sessions.indptr[row : row + 2])]]
        rows = _Rows(items, np.zeros_like(items), np.ones(len(items)), np.ones(len(items)))
        embeddings[row] = _solve_implicit(model, model.users, embeddings[row], rows)
    return replace(model, users=replace(model.users, embeddings=embeddings))


def add_positives(model: Model, raw: Interactions, weights: np.ndarray) -> None:
    """Learn these rows' users anew, from all their items, and then the items that are new.

    The model knows only the total weight of a user's earlier rows, so their items share it equally.
    """
    model.encode_context(raw.context, len(weights))  # to refuse it before anything changes
    users = model.user_ids.encode(raw.users, "user")
    items = model.item_ids.encode(raw.items, "item")
    old_users = np.unique(users[users >= 0])
    rows, old_items = model.seen_by(old_users).nonzero()
    totals = model.users.support[old_users[rows]]  # 0 if only fold_in_items has met the user
    old_weights = np.where(totals > 0, totals / np.bincount(rows)[rows], 1)
    known, new = np.flatnonzero(items >= 0), np.flatnonzero(items < 0)
    batch = Ids.among(id_entries(raw.users, "user").values)
    given = batch.array()[batch.encode(raw.users, "user")[known]].tolist()
    askers = model.users.ids.array()[old_users[rows]].tolist() + given
    chosen = model.items.ids.array()[np.append(old_items, items[known])]
    histories = Interactions(as_column(askers, "user"), as_column(chosen, "item"), {})
    evidence = Evidence(histories, None, np.append(old_weights, weights[known]))
    with uninterrupted():
        fold_in(model, "user", evidence, SideTable(model.users.ids.unknown_among(batch.values), {}))
        np.add.at(model.items.support, items[known], weights[known])
        model.indexes.clear()
        if len(new):
            fold_in(model, "item", Evidence(raw.take(new), None, weights[new]), SideTable([], {}))
            users = model.user_ids.encode(raw.users, "user")  # all are known by now
            np.add.at(model.users.support, users[new], weights[new])


def _own_parameters(side: Side, codes: np.ndarray, interacts: bool) -> np.ndarray:
    """What is left of each embedding without its features."""
    features = embed(side.features_at(codes), side.features.parameters, interacts)
    own = side.embeddings[codes] - features
    own[:, 0] -= interacts * dots(own, features)
    own[codes < 0] = side.prior_mean
    return own


def _side_features(side: Side, codes: np.ndarray, listed: np.ndarray, table: SideTable) -> Any:
    """The features of a batch: from the table for the `listed` ones, and otherwise as they were."""
    sources = np.arange(len(codes))
    sources[listed] = len(codes) + np.arange(len(listed))
    parts = [side.features_at(codes), side.features.encode(table.columns, len(listed))]
    return sp.csr_array(sp.vstack(parts, format="csr"))[sources]


def _mark_seen(model: Model, users: np.ndarray, items: np.ndarray) -> None:
    users, rows = np.unique(users, return_inverse=True)
    before = model.seen_by(users)
    added = sp.csr_array((np.ones(len(rows), bool), (rows, items)), before.shape)
    model.seen.replace(users, before + added)


def _solve(model: Model, side: Side, features: np.ndarray, rows: _Rows) -> np.ndarray:
    """An id's own parameters, from ratings or clicks."""
    rest = join(join(rows.partners, rows.context), features)
    classes = rows.targets.astype(np.intp) if model.objective.n_classes else 0
    loss = partial(_loss, model.objective, rows.targets, rows.weights * model.precisions[classes])
    return _minimize(loss, rest[:, 0] + model.intercept, rest, side.prior_mean, side.prior_root)


def _solve_implicit(model: Model, side: Side, features: np.ndarray, rows: _Rows) -> np.ndarray:
    """An id's own parameters, from implicit feedback.

    The softmax loss is a Poisson loss in two parts: the positives raise their scores, and the
    background pays exp(score).
    """
    if side is model.items:
        chosen, background = rows.partners + rows.context, model.users.background
    else:
        chosen, background = rows.partners, model.items.background
        features = features + np.average(rows.context, axis=0, weights=rows.weights)
    total = rows.weights.sum()
    embeddings = np.vstack([np.average(chosen, axis=0, weights=rows.weights), background])
    offsets = join(embeddings, features)[:, 0]
    mean = np.zeros(len(features))
    mean[0] = np.log(total) - logsumexp(offsets[1:])
    # As in training, the weight is free and the factors are not.
    evidence = total + EXTRA_ROWS
    precision = max(evidence * penalty_of(model.precisions[0], evidence), 1e-3)
    root = np.diag([100] + [precision**-0.5] * (len(mean) - 1))

    def loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        means = np.exp(np.minimum(scores[1:], 300))
        return np.append(-total * scores[0], means), np.append(-total, means), np.append(0, means)

    own = _minimize(loss, offsets, embeddings, mean, root)
    own[0] *= side is model.items  # a user's only normalizes the softmax
    return own


def _loss(
    objective: Objective, targets: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    parts = objective.loss().newton_terms(scores, targets)
    return weights * parts[0], weights * parts[1], weights * parts[2]


def _minimize(
    loss: Loss, offsets: np.ndarray, embeddings: np.ndarray, mean: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Newton's method. Parameters p give the scores `offsets + p[0] + dots(embeddings, p)`."""
    offsets = offsets + mean[0] + dots(embeddings, mean)
    design = root[0] + embeddings[:, 1:] @ root[1:]  # by the prior's own coordinates
    point = np.zeros(root.shape[1])
    for _ in range(MAX_STEPS):
        losses, gradients, hessians = loss(offsets + design @ point)
        gradient = gradients @ design + point
        scaled = design * np.sqrt(hessians)[:, None]
        try:
            step = np.linalg.solve(scaled.T @ scaled + np.eye(len(point)), gradient)
        except np.linalg.LinAlgError as error:  # the rows outweigh the prior beyond all digits
            raise ValueError(OVERFLOWED) from error
        value, gain = losses.sum() + point @ point / 2, gradient @ step
        for length in 0.5 ** np.arange(40):
            trial = point - length * step
            if loss(offsets + design @ trial)[0].sum() + trial @ trial / 2 <= value:
                point = trial
                break
        if not gain > 1e-3:  # the step just taken has about squared it
            break
    return mean + root @ point
