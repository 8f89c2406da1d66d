"""C4.5's pruning: by an upper confidence limit on the errors, and with subtree raising."""

cimport cython
from libc.math cimport expm1, log, sqrt

from sklearn_recsys.decision_tree._draft cimport Draft
from sklearn_recsys.decision_tree._node cimport VALUES, Node, branch_with
from sklearn_recsys.decision_tree._sample cimport Sample

from scipy.special import ndtri

cdef double MARGIN = 0.1 + 1e-6  # errors that the simpler tree may have more


@cython.final
cdef class PessimisticPruner:
    """A node's `loss` becomes the estimated errors of its subtree.

    `has_fractions` says whether any training row may be split among branches.
    """

    cdef Draft draft
    cdef double confidence, z
    cdef bint raises, has_fractions

    def __init__(self, Draft draft, double confidence, bint raises, bint has_fractions):
        self.draft, self.raises, self.has_fractions = draft, raises, has_fractions
        self.confidence, self.z = confidence, -ndtri(confidence)

    cpdef double estimated_errors(self, double weight, double errors) noexcept:
        cdef double at_zero, rate, z = self.z
        if weight == 0:
            return 0
        if errors < 1:
            at_zero = -weight * expm1(log(self.confidence) / weight)
            # One error is charged in full, also to a leaf that is lighter than that.
            return at_zero + errors * (max(self.estimated_errors(weight, 1), 1) - at_zero)
        if errors + 0.5 >= weight:
            return weight
        rate = (errors + 0.5) / weight
        return weight * (
            rate + z * z / (2 * weight)
            + z * sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        ) / (1 + z * z / weight)

    cdef double as_leaf(self, Py_ssize_t node) noexcept:
        cdef double weight = self.draft.nodes[node].weight
        return self.estimated_errors(
            weight, weight - self.draft.sums[node, self.draft.majority(node)]
        )

    cdef double as_subtree(self, Py_ssize_t node) noexcept:
        cdef const Node* split = &self.draft.nodes[node]
        cdef Py_ssize_t child
        cdef double errors = 0
        if split.n_children == 0:
            return self.as_leaf(node)
        for child in range(split.first_child, split.first_child + split.n_children):
            errors += self.draft.nodes[child].loss
        return errors

    def prune(self, Sample sample):
        """Children first. A node is on the stack with its parts once they have been sent down."""
        cdef Py_ssize_t node, branch
        cdef list parts, stack = [(0, sample, None)]
        while stack:
            node, sample, parts = stack.pop()
            if self.draft.nodes[node].n_children == 0:
                self.draft.nodes[node].loss = self.as_leaf(node)
            elif parts is None:
                sample = sample.merged()
                parts = self.draft.divide(node, sample)
                stack.append((node, sample, parts))
                for branch in range(len(parts)):
                    stack.append((self.draft.nodes[node].first_child + branch, parts[branch], None))
            elif self.evaluate(node, sample, parts):
                stack.append((node, sample, None))

    cdef bint evaluate(self, Py_ssize_t node, Sample sample, list parts) except -1:
        """Keep a subtree, make it a leaf, or raise its heaviest child. Return whether that rose."""
        cdef Draft draft = self.draft
        cdef Py_ssize_t branch = draft.heaviest_branch(node), copy = draft.n_nodes
        cdef Py_ssize_t child = draft.nodes[node].first_child + branch
        cdef double leaf = self.as_leaf(node), subtree = self.as_subtree(node), raised = leaf
        if self.raises and draft.nodes[child].n_children:
            self.refit(child, sample if self.has_fractions else sample.without(parts[branch]))
            raised = draft.nodes[copy].loss
        if leaf <= min(subtree, raised) + MARGIN:
            draft.nodes[node].n_children, subtree = 0, leaf
        elif raised <= subtree + MARGIN:
            draft.copy_split(copy, node)
            return True
        draft.nodes[node].loss, draft.n_nodes = subtree, copy
        return False

    cdef int refit(self, Py_ssize_t source, Sample sample) except -1:
        """Append a copy of a subtree, with the sums that it gets from more rows.

        With fractions, new rows change the shares of the old, so the sample has to hold both.
        Otherwise it holds just the new rows, and what they do not reach is shared, not copied.
        """
        cdef Draft draft = self.draft
        cdef Py_ssize_t node, child, twin, i, first = draft.add_nodes(1)
        cdef Sample part
        cdef list parts, stack = [], copied = []
        self.refit_node(source, first, sample, first, stack)
        while stack:
            source, node, sample = stack.pop()
            copied.append(node)
            parts = draft.sprout(node, sample.merged())
            for i, part in enumerate(parts):
                child = draft.nodes[node].first_child + i
                twin = self.twin_of(source, i, draft.nodes[child].code)
                self.refit_node(twin, child, part, node, stack)
            draft.route_missing(node)
        for node in reversed(copied):
            draft.nodes[node].loss = self.as_subtree(node)
        return 0

    cdef Py_ssize_t twin_of(self, Py_ssize_t source, Py_ssize_t branch, int code) noexcept:
        """The source's child for the same rows, or -1 if it has none that holds any."""
        cdef const Node* split = &self.draft.nodes[source]
        cdef const Node* children = &self.draft.nodes[split.first_child]
        if split.kind == VALUES:
            branch = branch_with(children, split.n_children, code)
        if children[branch].code != code or children[branch].weight == 0:
            return -1
        return split.first_child + branch

    cdef int refit_node(self, Py_ssize_t source, Py_ssize_t node, Sample sample, Py_ssize_t parent,
                        list stack) except -1:
        cdef Draft draft = self.draft
        cdef Py_ssize_t k
        if source >= 0:
            draft.copy_split(source, node)
            draft.nodes[node].n_rows = 0 if self.has_fractions else draft.nodes[source].n_rows
            for k in range(0 if self.has_fractions else draft.n_sums):
                draft.sums[node, k] = draft.sums[source, k]
        draft.describe(node, sample, parent)
        if draft.nodes[node].n_children == 0 or draft.nodes[node].weight == 0:
            draft.nodes[node].n_children, draft.nodes[node].loss = 0, self.as_leaf(node)
        elif sample.size or sample.share:
            stack.append((source, node, sample))
        return 0
