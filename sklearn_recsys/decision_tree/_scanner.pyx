"""Finds one feature's best split of a node, from tallies that are sorted by bin.

A split has to beat the best so far by a tolerance, so that ties go to the first whatever the
rounding. Each thread has a scanner of its own.
"""

cimport cython
from libc.math cimport INFINITY, fabs, log2

from sklearn_recsys._core.simd cimport lowest_set_bit
from sklearn_recsys.decision_tree._node cimport ENTROPY, GINI, MAX_EMPTY_BRANCHES, SQUARED_ERROR
from sklearn_recsys.tree._sorting cimport Item, sort_items

import numpy as np

cdef enum:
    MAX_GROUPS_FOR_EVERY_SET = 10
    MAX_ORDERS = 16
    PADDING = 16  # keeps the threads' small arrays off each other's cache lines
    HEAVIER = -1

cdef double SLACK = 1 - 1e-9  # a sum of fractions that should reach a minimum does


cdef inline void place_after(Candidate* cut, const Tally* tally, int missing_branch) noexcept nogil:
    cut.low, cut.high = tally[0].bin, tally[1].bin
    if missing_branch != HEAVIER:
        cut.missing_branch = missing_branch


@cython.final
cdef class Scanner:
    """`informations` is a table of n log2(n), and `n_classes` counts the classes in training."""

    def __init__(self, rules, int criterion, Py_ssize_t n_sums, Py_ssize_t n_classes,
                 Py_ssize_t most_groups, informations, Amounts amounts):
        self.amounts, self.follows_rows = amounts, amounts is not None
        self.criterion, self.is_multiway, self.is_c45 = criterion, rules.is_multiway, rules.is_c45
        self.min_samples_leaf, self.n_classes = rules.min_samples_leaf, n_classes
        self.informations, self.is_constrained = informations, bool(rules.directions)
        self.labels = np.zeros(n_sums + PADDING, np.int32)[:n_sums]
        self.totals, self.known, self.left, self.terms = np.empty((4, n_sums + PADDING))
        self.items = np.empty((2 * max(most_groups, n_sums) + PADDING, 2))
        self.group_starts = np.empty(most_groups + PADDING, np.intp)
        self.goes_left = np.empty(most_groups + 8 * PADDING, np.uint8)

    cdef void start_node(self, const double* sums, double weight, double impurity) noexcept nogil:
        cdef Item* items = <Item*>&self.items[0, 0]
        cdef Py_ssize_t k, n = 0
        self.scale = 1 if 1e-6 < weight < 1e15 else 1 / max(weight, 1e-300)  # squares stay in range
        self.weight = weight * self.scale
        self.min_weight = self.min_samples_leaf * self.scale * SLACK
        self.tolerance = self.weight * (1e-6 if self.is_c45 else 1e-12)
        if self.criterion >= SQUARED_ERROR:
            self.mean = sums[0]
            self.tolerance *= impurity
            self.n_labels, self.totals[0] = 1, self.weight
            return
        for k in range(self.labels.shape[0]):
            self.labels[k] = 0  # for rows whose weight has underflowed
            items[n] = Item(-sums[k], k)
            n += sums[k] > 0
        sort_items(items, n, items + n)
        for k in range(n):
            self.labels[items[k].id], self.totals[k] = k, -items[k].key * self.scale
        self.n_labels = n

    cdef Candidate scan(self, const Feature* feature, const Tally* tallies,
                        Py_ssize_t n) noexcept nogil:
        cdef Candidate best = Candidate(-self.weight - 2 * self.tolerance, 0, 0, 2, 0, 0, 0)
        cdef Py_ssize_t label, n_known = n, n_orders = self.n_labels if self.n_labels > 2 else 1
        if n == 0 or tallies[0].bin == tallies[n - 1].bin:
            return best
        while n_known and tallies[n_known - 1].bin == <uint32_t>feature.n_values:
            n_known -= 1
        if not feature.is_categorical and self.is_c45:
            self.scan_c45_thresholds(tallies, n_known, n, &best)
        elif not feature.is_categorical:
            self.scan_thresholds(tallies, n_known, n, &best)
        elif self.is_multiway:
            self.scan_values(tallies, n_known, n, feature.n_values, &best)
        else:
            self.find_groups(tallies, n)
            if self.n_labels > 2 and self.n_groups <= MAX_GROUPS_FOR_EVERY_SET:
                self.try_every_set(tallies, &best)
            else:
                if self.follows_rows:
                    n_orders = self.amounts.n_targets
                for label in range(min(n_orders, MAX_ORDERS)):
                    self.try_ordered_sets(tallies, label, &best)
            if n_known < n and best.gain >= 0:
                best.missing_branch = not self.goes_left[self.n_groups - 1]
        return best

    cdef inline double information(self, double weight) noexcept nogil:
        if weight <= 0:
            return 0
        if weight < self.informations.shape[0] and <Py_ssize_t>weight == weight:
            return self.informations[<Py_ssize_t>weight]
        return weight * log2(weight)

    cdef inline Sides all_right(self, const Tally* left_out, Py_ssize_t n) noexcept nogil:
        """Start with all of the node on the right, but for `n` tallies that take no part."""
        cdef Sides sides = Sides(self.weight, 0, 0, 0, 0, 0, 0, 0)
        cdef Py_ssize_t i
        for i in range(self.n_labels):
            self.known[i], self.left[i] = self.totals[i], 0
        for i in range(n):
            self.known[left_out[i].label] -= left_out[i].weight
            sides.weight -= left_out[i].weight
        if self.follows_rows:
            self.amounts.all_right()
        elif self.criterion == ENTROPY:
            sides.information = self.information(sides.weight)
            for i in range(self.n_labels):
                self.terms[i] = self.information(self.known[i])
        elif self.criterion == GINI:
            self.recount(&sides)
            sides.purity = sides.right_squares / sides.weight
        return sides

    cdef inline void move(self, Sides* sides, const Tally* tally, double sign) noexcept nogil:
        """To the left, or with a sign of -1 back."""
        if self.follows_rows:
            sides.left_weight += sign * tally.weight
            self.amounts.move(tally.label, sign * tally.weight)
        else:
            self.move_sums(sides, tally, sign)

    cdef inline void move_sums(self, Sides* sides, const Tally* tally, double sign) noexcept nogil:
        cdef Py_ssize_t k = tally.label
        cdef double term, left, weight = sign * tally.weight
        sides.left_weight += weight
        if self.criterion == SQUARED_ERROR:
            sides.left_deviation += sign * tally.deviation
            return
        if self.criterion == GINI and self.n_labels == 2:  # one sum, which stays in a register
            sides.left_deviation += weight * k
            return
        self.left[k] = left = self.left[k] + weight
        if self.criterion == GINI:
            sides.left_squares += weight * (2 * left - weight)
            sides.right_squares -= weight * (2 * (self.known[k] - left) + weight)
        else:
            term = self.information(left) + self.information(self.known[k] - left)
            sides.information += term - self.terms[k]
            self.terms[k] = term

    cdef inline double gain_of(self, Sides* sides, double min_weight) noexcept nogil:
        """-1 if a side is too light."""
        cdef double left = sides.left_weight, right = sides.weight - left
        if not self.follows_rows:
            return self.gain_of_sums(sides, min_weight)
        return self.amounts.gain(left, right) if min(left, right) > min_weight else -1

    cdef inline double gain_of_sums(self, Sides* sides, double min_weight) noexcept nogil:
        cdef double left = sides.left_weight, right = sides.weight - left
        cdef double excess, squares
        if min(left, right) <= min_weight:
            return -1
        if self.criterion == ENTROPY:
            return max(sides.information - self.information(left) - self.information(right), 0)
        if self.criterion == SQUARED_ERROR:
            return sides.left_deviation * sides.left_deviation * sides.weight / (left * right)
        if self.n_labels == 2:
            excess = sides.left_deviation * sides.weight - self.known[1] * left
            return 2 * excess * excess / (sides.weight * left * right)
        if right < sides.recount_below:
            self.recount(sides)
        squares = sides.left_squares * right + sides.right_squares * left
        return max(squares / (left * right) - sides.purity, 0)

    cdef inline void recount(self, Sides* sides) noexcept nogil:
        """Sum the squares afresh, as a side that shrinks magnifies the running sums' rounding."""
        cdef Py_ssize_t k
        sides.left_squares = sides.right_squares = 0
        for k in range(self.n_labels):
            sides.left_squares += self.left[k] * self.left[k]
            sides.right_squares += (self.known[k] - self.left[k]) * (self.known[k] - self.left[k])
        sides.recount_below = (sides.weight - sides.left_weight) / 64

    cdef bint keeps_order(self, double left_weight, double left_deviation) noexcept nogil:
        """Whether the sides' predictions obey the constraints, by more than any rounding."""
        cdef double left, right, right_weight = self.weight - left_weight
        cdef Py_ssize_t label
        if self.follows_rows:
            left = self.amounts.value(False, left_weight)
            right = self.amounts.value(True, right_weight)
        elif self.criterion == SQUARED_ERROR:
            left = self.mean + left_deviation / left_weight
            right = self.mean - left_deviation / right_weight
        else:
            label, left = self.labels[1], self.left[self.labels[1]]
            if self.criterion == GINI:
                left = left_deviation if label else left_weight - left_deviation
            left, right = left / left_weight, (self.totals[label] - left) / right_weight
        cdef double margin = 1e-12 * (fabs(left) + fabs(right))
        return (
            self.lowest < min(left, right) - margin and max(left, right) + margin < self.highest
            and (self.direction == 0 or self.direction * (right - left) > margin)
        )

    cdef inline bint improves(self, Candidate* best, const Sides* sides,
                              double gain) noexcept nogil:
        if gain < 0 or gain <= best.gain + self.tolerance:
            return False
        if self.is_constrained and not self.keeps_order(sides.left_weight, sides.left_deviation):
            return False
        self.record(best, sides, gain)
        return True

    cdef inline void record(self, Candidate* best, const Sides* sides, double gain) noexcept nogil:
        best.gain = gain
        best.missing_branch = 2 * sides.left_weight * SLACK <= sides.weight  # the heavier side
        if self.is_c45:
            best.split_information = (
                self.information(self.weight) - self.information(self.weight - sides.weight)
                - self.information(sides.left_weight)
                - self.information(sides.weight - sides.left_weight)
            )

    cdef Py_ssize_t sweep(self, const Tally* tallies, Py_ssize_t n, Sides sides, double min_weight,
                          int missing_branch, Candidate* best) noexcept nogil:
        """Try a cut between each two bins, and return how many were admissible."""
        cdef Py_ssize_t i, n_cuts = 0
        cdef double gain
        if self.follows_rows or self.is_constrained:  # their calls would slow the usual loop
            return self.sweep_any(tallies, n, sides, min_weight, missing_branch, best)
        for i in range(n - 1):
            self.move_sums(&sides, &tallies[i], 1)
            if tallies[i].bin != tallies[i + 1].bin:
                gain = self.gain_of_sums(&sides, min_weight)
                n_cuts += gain >= 0
                if gain >= 0 and gain > best.gain + self.tolerance:
                    self.record(best, &sides, gain)
                    place_after(best, &tallies[i], missing_branch)
        return n_cuts

    cdef Py_ssize_t sweep_any(self, const Tally* tallies, Py_ssize_t n, Sides sides,
                              double min_weight, int missing_branch,
                              Candidate* best) noexcept nogil:
        """Only C4.5 needs the cuts counted, and it never comes here."""
        cdef Py_ssize_t i
        for i in range(n - 1):
            self.move(&sides, &tallies[i], 1)
            if tallies[i].bin != tallies[i + 1].bin:
                if self.improves(best, &sides, self.gain_of(&sides, min_weight)):
                    place_after(best, &tallies[i], missing_branch)
        return 0

    cdef void scan_thresholds(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                              Candidate* best) noexcept nogil:
        """Missing values are tried on the right, also by themselves, and then on the left."""
        cdef Py_ssize_t i
        cdef Sides sides = self.all_right(NULL, 0)
        self.sweep(tallies, n, sides, self.min_weight, HEAVIER if n_known == n else 1, best)
        if n_known < n:
            sides = self.all_right(NULL, 0)
            for i in range(n_known, n):
                self.move(&sides, &tallies[i], 1)
            self.sweep(tallies, n_known, sides, self.min_weight, 0, best)

    cdef void scan_c45_thresholds(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                                  Candidate* best) noexcept nogil:
        """Release 8: larger nodes need larger sides, and a cut pays for the bits that name it."""
        cdef Sides sides = self.all_right(tallies + n_known, n - n_known)
        cdef double least = min(0.1 * sides.weight / self.n_classes, 25 * self.scale) * SLACK
        cdef Py_ssize_t n_cuts = self.sweep(
            tallies, n_known, sides, max(least, self.min_weight), HEAVIER, best
        )
        best.gain -= log2(max(n_cuts, 1)) * self.scale
        if best.gain <= self.tolerance:
            best.gain = -1

    cdef void find_groups(self, const Tally* tallies, Py_ssize_t n) noexcept nogil:
        """A group is the tallies of one category. Missing values are one more."""
        cdef Py_ssize_t i
        self.n_groups = 0
        for i in range(n):
            if i == 0 or tallies[i].bin != tallies[i - 1].bin:
                self.group_starts[self.n_groups] = i
                self.n_groups += 1
        self.group_starts[self.n_groups] = n

    cdef inline void move_group(self, Sides* sides, const Tally* tallies, Py_ssize_t group,
                                double sign) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.group_starts[group], self.group_starts[group + 1]):
            self.move(sides, &tallies[i], sign)

    cdef void try_every_set(self, const Tally* tallies, Candidate* best) noexcept nogil:
        """In the order of a Gray code, where each set is one move from the last."""
        cdef Sides sides = self.all_right(NULL, 0)
        cdef Py_ssize_t step, group, members = 0
        for step in range(1, 1 << (self.n_groups - 1)):
            group = lowest_set_bit(step)
            members ^= 1 << group
            self.move_group(&sides, tallies, group, 1 if members >> group & 1 else -1)
            sides.recount_below = INFINITY  # here either side may shrink
            if self.improves(best, &sides, self.gain_of(&sides, self.min_weight)):
                for group in range(self.n_groups):
                    self.goes_left[group] = members >> group & 1

    cdef void try_ordered_sets(self, const Tally* tallies, uint32_t label,
                               Candidate* best) noexcept nogil:
        """Order the groups by the mean of a target or the share of a label; try each prefix."""
        cdef Item* items = <Item*>&self.items[0, 0]
        cdef Sides sides = self.all_right(NULL, 0)
        cdef Py_ssize_t i, group, n_left = 0
        cdef double weight, deviation
        for group in range(self.n_groups):
            weight = deviation = 0
            for i in range(self.group_starts[group], self.group_starts[group + 1]):
                weight += tallies[i].weight
                if self.follows_rows:
                    deviation += tallies[i].weight * self.amounts.deviation(tallies[i].label, label)
                elif self.criterion == SQUARED_ERROR:
                    deviation += tallies[i].deviation
                elif tallies[i].label == label:
                    deviation -= tallies[i].weight
            items[group] = Item(deviation / weight if weight else 0, group)
        sort_items(items, self.n_groups, items + self.n_groups)
        for i in range(self.n_groups - 1):
            self.move_group(&sides, tallies, items[i].id, 1)
            if self.improves(best, &sides, self.gain_of(&sides, self.min_weight)):
                n_left = i + 1
        for i in range(self.n_groups if n_left else 0):
            self.goes_left[items[i].id] = i < n_left

    cdef void scan_values(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                          Py_ssize_t n_values, Candidate* best) noexcept nogil:
        """A branch per value. Missing values have one too in ID3, and are left out in C4.5."""
        cdef Py_ssize_t i, group, n_heavy = 0, n_used = n_known if self.is_c45 else n
        cdef Sides sides = self.all_right(tallies + n_used, n - n_used)
        cdef double weight, gain = sides.information, branches = 0
        for i in range(self.n_labels):
            gain -= self.terms[i]
        self.find_groups(tallies, n_used)
        for group in range(self.n_groups):
            weight = 0
            for i in range(self.group_starts[group], self.group_starts[group + 1]):
                self.left[tallies[i].label] += tallies[i].weight
                weight += tallies[i].weight
            for i in range(self.group_starts[group], self.group_starts[group + 1]):
                gain += self.information(self.left[tallies[i].label])
                self.left[tallies[i].label] = 0
            branches += self.information(weight)
            n_heavy += weight > self.min_weight
        if n_heavy < 2:
            return
        cdef Py_ssize_t n_empty = n_values - self.n_groups + (n_known < n_used)
        best.gain = max(gain - branches, 0)
        best.n_branches = self.n_groups + (n_empty if n_empty <= MAX_EMPTY_BRANCHES else 1)
        best.split_information = (
            self.information(self.weight) - self.information(self.weight - sides.weight) - branches
        )
