"""Grows a tree, without recursion: many leaves at a time or, up to a limit, best first."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from sklearn_recsys.decision_tree._draft cimport Draft
from sklearn_recsys.decision_tree._node cimport SET, THRESHOLD, VALUES, Node
from sklearn_recsys.decision_tree._sample cimport Sample
from sklearn_recsys.decision_tree._scanner cimport Candidate
from sklearn_recsys.decision_tree._searcher cimport Job, Searcher
from sklearn_recsys.tree._bins cimport Feature
from sklearn_recsys.tree._cuts cimport midpoint
from sklearn_recsys.tree._draws cimport next_key

from heapq import heappop, heappush

cdef enum:
    NODES_PER_BATCH = 512
    STEPS_PER_BATCH = 1 << 22
    UNLIMITED = 0x7FFFFFFF


@cython.final
@cython.no_gc
cdef class Leaf:
    cdef Py_ssize_t node, depth, n_drawn
    cdef uint64_t key
    cdef double lowest, highest  # what monotonic constraints leave for its predictions
    cdef Sample sample, held_out
    cdef Candidate best


@cython.final
cdef class Grower:
    """With validation rows, each node's `loss` is set to what it would lose on them as a leaf."""

    cdef Draft draft
    cdef Searcher searcher
    cdef bint is_multiway, is_c45, is_best_first, stops_early
    cdef Py_ssize_t max_depth, max_branches  # the most that the next split may have
    cdef double min_split_weight, min_gain
    cdef Py_ssize_t n_drawn
    cdef uint64_t seed
    cdef dict directions
    cdef list unsearched, ready

    def __init__(self, Draft draft, Searcher searcher, rules):
        self.draft, self.searcher = draft, searcher
        self.is_multiway, self.is_c45 = rules.is_multiway, rules.is_c45
        self.is_best_first = rules.max_leaf_nodes is not None
        self.stops_early = rules.early_stopping
        self.max_depth = rules.max_depth or UNLIMITED
        self.max_branches = rules.max_leaf_nodes or UNLIMITED
        self.min_split_weight = max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        self.min_gain = rules.min_impurity_decrease
        self.n_drawn, self.seed, self.directions = rules.n_drawn, rules.seed, rules.directions
        self.unsearched, self.ready = [], []

    def grow(self, Sample sample, Sample held_out):
        cdef Leaf leaf
        self.draft.describe(self.draft.add_nodes(1), sample, 0)
        if held_out is not None:
            self.draft.nodes[0].loss = self.draft.loss_on(0, held_out)
        if len(self.searcher.bins.features):
            leaf = Leaf.__new__(Leaf)
            leaf.sample, leaf.held_out, leaf.key = sample, held_out, self.seed
            leaf.lowest, leaf.highest = -INFINITY, INFINITY
            self.offer(leaf)
        while self.max_branches > 1 and (self.unsearched or self.ready):
            if self.unsearched:
                self.search_batch()
                continue
            leaf = heappop(self.ready)[2]
            if leaf.best.n_branches <= self.max_branches:
                self.split(leaf)
            else:  # a narrower split may still fit
                self.unsearched.append(leaf)

    cdef int offer(self, Leaf leaf) except -1:
        cdef const Node* facts = &self.draft.nodes[leaf.node]
        if (
            facts.impurity > 0 and leaf.depth < self.max_depth
            and facts.weight >= self.min_split_weight * (1 - 1e-9)
            and (facts.loss > 0 or not self.stops_early)
        ):
            leaf.n_drawn = self.n_drawn
            self.unsearched.append(leaf)
        return 0

    cdef Job job_of(self, Leaf leaf) noexcept:
        cdef const Node* node = &self.draft.nodes[leaf.node]
        return Job(leaf.sample.entries, leaf.sample.size, &self.draft.sums[leaf.node, 0],
                   node.weight, node.impurity, leaf.lowest, leaf.highest, leaf.key, leaf.n_drawn,
                   leaf.best)

    cdef int search_batch(self) except -1:
        cdef Job[NODES_PER_BATCH] jobs
        cdef Leaf leaf
        cdef Py_ssize_t i, n = 0
        cdef double gain, steps = 0
        batch = []
        while self.unsearched and n < NODES_PER_BATCH and steps < STEPS_PER_BATCH:
            leaf = self.unsearched.pop()
            leaf.sample = leaf.sample.merged()
            batch.append(leaf)
            jobs[n] = self.job_of(leaf)
            n, steps = n + 1, steps + leaf.sample.size * self.searcher.steps_per_row
        self.searcher.search(jobs, n, self.max_branches)
        for i, leaf in enumerate(batch):
            leaf.best = jobs[i].best
            gain = leaf.best.gain * (jobs[i].weight / self.draft.nodes[0].weight)
            if leaf.best.feature < 0 and leaf.n_drawn < self.searcher.bins.features.shape[0]:
                leaf.n_drawn *= 2  # as in scikit-learn, the search goes on until there is a split
                self.unsearched.append(leaf)
            if leaf.best.feature < 0 or gain < self.min_gain * (1 - 1e-12):
                continue
            if self.is_best_first:  # rounded, so that ties go to the older leaf
                heappush(self.ready, (-float(f"{gain:.11e}"), leaf.node, leaf))
            else:
                self.split(leaf)
        return 0

    cdef double threshold_of(self, const Feature* feature, const Candidate* cut) noexcept:
        cdef const double* bounds = &self.searcher.bins.bounds[feature.first_bound]
        cdef Py_ssize_t middle, low = cut.low, high = cut.high
        if high == feature.n_values:  # only missing values go right
            return INFINITY
        if not self.searcher.bins.is_exact:
            return bounds[(low + high - 1) // 2]
        cdef double threshold = midpoint(bounds[low], bounds[high])
        if not self.is_c45:
            return threshold
        # The largest training value that is not above the midpoint, rounding aside.
        threshold += 1e-6 * (threshold - bounds[low])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if bounds[middle] <= threshold else (low, middle)
        return bounds[low]

    cdef int set_question(self, Leaf leaf) except -1:
        cdef const Feature* feature = &self.searcher.bins.features[leaf.best.feature]
        cdef Node* node = &self.draft.nodes[leaf.node]
        cdef Job job = self.job_of(leaf)
        node.column, node.missing_branch = feature.column, leaf.best.missing_branch
        if not feature.is_categorical:
            node.kind, node.threshold = THRESHOLD, self.threshold_of(feature, &leaf.best)
        elif self.is_multiway:
            node.kind = VALUES
        else:
            node.kind = SET
            self.draft.add_set(leaf.node, self.searcher.set_of(&job))
        return 0

    cdef int split(self, Leaf leaf) except -1:
        cdef Draft draft = self.draft
        cdef double loss = 0
        self.set_question(leaf)
        cdef list parts = draft.sprout(leaf.node, leaf.sample)
        cdef list held_out = [None] * len(parts)
        cdef Py_ssize_t i, first = draft.nodes[leaf.node].first_child
        for i in range(len(parts)):
            draft.describe(first + i, parts[i], leaf.node)
        draft.route_missing(leaf.node)
        if leaf.held_out is not None:
            held_out = draft.divide(leaf.node, leaf.held_out.merged())
            for i in range(len(parts)):
                draft.nodes[first + i].loss = draft.loss_on(first + i, held_out[i])
                loss += draft.nodes[first + i].loss
        if self.stops_early and loss >= draft.nodes[leaf.node].loss * (1 - 1e-9):
            draft.nodes[leaf.node].n_children, draft.n_nodes = 0, first
            return 0
        self.max_branches -= len(parts) - 1
        for i in range(len(parts)):
            self.offer(self.child_of(leaf, i, parts[i], held_out[i]))
        return 0

    cdef Leaf child_of(self, Leaf leaf, Py_ssize_t branch, Sample sample, Sample held_out):
        cdef const Node* split = &self.draft.nodes[leaf.node]
        cdef Py_ssize_t first = split.first_child
        cdef Leaf child = Leaf.__new__(Leaf)
        child.node, child.depth = first + branch, leaf.depth + 1
        child.sample, child.held_out, child.key = sample, held_out, next_key(leaf.key, branch)
        child.lowest, child.highest = leaf.lowest, leaf.highest
        if self.directions and split.column in self.directions:
            middle = (self.draft.prediction(first) + self.draft.prediction(first + 1)) / 2
            if (self.directions[split.column] > 0) == (branch == 1):
                child.lowest = middle
            else:
                child.highest = middle
        return child
