"""The passes over a whole tree that need no rows. Children come after their parents."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

from sklearn_recsys.decision_tree._node cimport Node
from sklearn_recsys.tree._frontier cimport Waiting, pop, push

import numpy as np


def breadth_first(const Node[::1] nodes):
    """The nodes that can be reached, level by level. Here children may lie anywhere."""
    cdef int32_t[::1] order = np.zeros(nodes.shape[0], np.int32)
    cdef Py_ssize_t branch, i = 0, n = 1
    while i < n:
        for branch in range(nodes[order[i]].n_children):
            order[n] = nodes[order[i]].first_child + branch
            n += 1
        i += 1
    return np.asarray(order[:n])


def set_depths(Node[::1] nodes):
    cdef Py_ssize_t node, branch
    nodes[0].depth = 0
    for node in range(nodes.shape[0]):
        for branch in range(nodes[node].n_children):
            nodes[nodes[node].first_child + branch].depth = nodes[node].depth + 1


def prune_by_loss(Node[::1] nodes, const double[:] losses, double margin):
    """From the bottom up, make a leaf of a subtree that lowers the loss by at most `margin`."""
    cdef double[::1] best = np.array(losses)
    cdef Py_ssize_t node, branch
    cdef double below
    for node in reversed(range(nodes.shape[0])):
        below = 0
        for branch in range(nodes[node].n_children):
            below += best[nodes[node].first_child + branch]
        if nodes[node].n_children and below < losses[node] * (1 - 1e-9) - margin:
            best[node] = below
        else:
            nodes[node].n_children = 0


def weakest_links(const Node[::1] nodes, const int32_t[::1] parents, const double[::1] risks):
    """Breiman's order of pruning: the nodes, the alpha of each, and the tree's risk after it."""
    cdef Py_ssize_t node, above, n_waiting = 0, n = nodes.shape[0]
    cdef double[::1] below = np.zeros(n)  # the risk of each subtree
    cdef int32_t[::1] n_extra = np.zeros(n, np.int32)  # its leaves less one; 0 once it is pruned
    cdef double[::1] alphas = np.empty(n)
    cdef double[:, ::1] room = np.empty((n, 2))
    cdef Waiting* heap = <Waiting*>&room[0, 0]
    cdef double alpha
    for node in reversed(range(n)):
        if nodes[node].n_children:
            n_extra[node] += nodes[node].n_children - 1
            alphas[node] = (risks[node] - below[node]) / n_extra[node]
            push(heap, n_waiting, Waiting(-alphas[node], node))
            n_waiting += 1
        else:
            below[node] = risks[node]
        if node:
            below[parents[node]] += below[node]
            n_extra[parents[node]] += n_extra[node]
    links = [(-1, 0.0, below[0])]
    while n_extra[0]:
        PyErr_CheckSignals()
        node = above = pop(heap, n_waiting)
        n_waiting -= 1
        alpha = (risks[node] - below[node]) / n_extra[node]
        if alpha > alphas[node]:  # pruning below a node only raises its alpha
            alphas[node] = alpha
            push(heap, n_waiting, Waiting(-alpha, node))
            n_waiting += 1
            continue
        while above and n_extra[above]:
            above = parents[above]
        if above:  # it went with an ancestor
            continue
        above = node
        while above:
            above = parents[above]
            below[above] += risks[node] - below[node]
            n_extra[above] -= n_extra[node]
        below[node], n_extra[node] = risks[node], 0
        links.append((node, alpha, below[0]))
    order, steps, totals = np.array(links).T
    return order[1:].astype(np.intp), np.maximum.accumulate(steps), totals.copy()
