import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from sklearn_recsys._core.scan import all_finite, compressed_structure
from sklearn_recsys._data.sparse import canonical_csr


def test_structure_agrees_with_a_plain_loop():
    rng = np.random.default_rng(0)
    verdicts = set()
    for _ in range(2000):
        lines = [rng.integers(0, 9, rng.integers(3)) for _ in range(rng.integers(1, 5))]
        indptr, indices = np.cumsum([0, *map(len, lines)]), np.concatenate(lines)
        expected = "unsorted" if any((np.diff(line) <= 0).any() for line in lines) else "canonical"
        expected = "bad index" if (indices >= 8).any() else expected
        assert compressed_structure(indptr, indices, 8) == expected
        verdicts.add(expected)
    assert len(verdicts) == 3


def test_small_integers_do_not_overflow_when_added():
    X = sp.coo_array((np.array([100, 100], np.int8), ([0, 0], [1, 1])), shape=(1, 2))
    assert_array_equal(canonical_csr(X).toarray(), [[0, 200]])


def test_corrupt_coordinates_are_refused():
    X = sp.coo_array(np.eye(3))
    X.row[0] = 99
    with pytest.raises(ValueError, match="exceeds"):
        canonical_csr(X)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_fault_is_found_wherever_it_lies(n_threads):
    indptr = np.cumsum([0, 0, 128, 1, 0, 127, 130, 14, 0])
    indices = np.concatenate([np.arange(size) for size in np.diff(indptr)])
    assert compressed_structure(indptr, indices, 130, n_threads) == "canonical"
    for i in range(len(indices)):
        repeated, outside, values = indices.copy(), indices.copy(), np.ones(len(indices))
        repeated[i], outside[i], values[i] = max(indices[i] - 1, 0), 130, np.nan
        expected = "canonical" if i in indptr else "unsorted"
        assert compressed_structure(indptr, repeated, 130, n_threads) == expected
        assert compressed_structure(indptr, outside, 130, n_threads) == "bad index"
        assert not all_finite(values, n_threads)
