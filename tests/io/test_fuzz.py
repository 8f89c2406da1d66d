"""Random and damaged text, against the slow reader. SKLEARN_RECSYS_FUZZ multiplies the cases."""

import io
import math
import os
import struct
from decimal import Decimal, localcontext
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from sklearn_recsys import iter_svmlight
from sklearn_recsys._data.fields import attached_fields

from reference import svmlight

SEEDS = range(int(os.environ.get("SKLEARN_RECSYS_FUZZ", "1")))


class Trickle(io.BytesIO):
    """Like a pipe, it gives less than was asked for."""

    def __init__(self, text, size):
        super().__init__(text)
        self.size = size

    def read(self, _):
        return super().read(self.size)


def rows_of(batches):
    for X, y, *queries in batches:
        fields = (attached_fields(X) or ([], [None] * X.nnz))[1]
        for row, label in enumerate(y):
            entries = range(*X.indptr[row : row + 2])
            assert (np.diff(X.indices[entries]) > 0).all()
            query = queries[0][row] if queries else None
            yield label, query, {int(X.indices[i]): (fields[i], X.data[i]) for i in entries}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_text_is_read_or_refused_as_the_slow_reader_does(seed):
    random, n_refused = Random(seed), 0
    for _ in range(2000):
        n_features, first = random.choice([10, 10**5, 2**31 - 1]), int(random.random() < 0.1)
        text = svmlight.random_text(random, n_features)
        file = Trickle(text, random.choice([1, 2, 7, 50, 10_000]))
        options = {"n_features": n_features, "zero_based": not first}
        options["batch_size"] = random.choice([1, 3, None])
        try:
            expected = svmlight.read(text, n_features, first)
        except svmlight.BadLine as fault:
            n_refused += 1
            with pytest.raises(ValueError, match=f"^Line {fault} of"):
                list(iter_svmlight(file, **options))
            continue
        if not (has_queries := all(query is not None for _, query, _ in expected)):
            expected = [(label, None, entries) for label, _, entries in expected]
        found = list(rows_of(iter_svmlight(file, query_id=has_queries, **options)))
        for _, _, entries in found:  # the slow reader's sums start from +0.0
            entries.update({i: (field, value + 0.0) for i, (field, value) in entries.items()})
        assert_equal(found, expected, err_msg=repr(text))
    assert 400 < n_refused < 1200


def hard_numbers(random):
    yield from [
        "9007199254740993",
        "1e23",
        "8.5e-281",
        "4.9e-324",
        "2e-324",
        "1e309",
        "-0",
        "0e999",
    ]
    yield from ["2.2250738585072011e-308", "1.7976931348623158e308", "9999999999999999999e280"]
    yield from ["0." + "0" * 400 + "1e401", "1" + "0" * 400 + "e-400", "1e" + "9" * 30, "-Inf"]
    for _ in range(5000):
        yield svmlight.random_number(random)
        (anything,) = struct.unpack("d", random.randbytes(8))
        for value in (anything if math.isfinite(anything) else 1.0, random.random()):
            tie = (Decimal(value) + Decimal(math.nextafter(value, 0))) / 2
            yield from [repr(value), f"{value:.16g}", f"{value:.6g}", f"{tie:.18e}", str(tie)]
        yield f"{random.randrange(2**52, 2**53)}.5"  # an exact tie in few digits


@pytest.mark.parametrize("seed", SEEDS)
def test_numbers_are_rounded_as_python_rounds_them(seed):
    with localcontext(prec=1200):
        numbers = list(hard_numbers(Random(seed)))
    file = io.BytesIO("".join(f"{number} 0:{number}\n" for number in numbers).encode())
    [(X, y)] = iter_svmlight(file, batch_size=None)
    expected = np.array([float(number) for number in numbers]).view(np.int64)
    assert_array_equal(y.view(np.int64), expected)
    assert_array_equal(X.data.view(np.int64), expected)
