import gzip
from io import BytesIO

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import murmurhash3_32

from sklearn_recsys import iter_vw

ALL = {"sample_weight": True, "offset": True, "tags": True}


def whole(text, **options):
    X, *rest = zip(*iter_vw(BytesIO(text), **ALL, **options), strict=True)
    assert all(part.has_canonical_format for part in X)
    return sp.vstack(X, "csr"), *map(np.concatenate, rest)


def random_lines(n_lines):
    rng = np.random.default_rng(0)
    heads = ["1 ", "-1 2.5 ", "0.5 1 -3 ", "1 'a ", "-1 0 b", "'c", "", "7", "+1e0  3  'é  "]
    spaces = ["", "", "f", "user", "12", "item:0.5", "ñ:-2"]
    names = ["a", "ab", "abc", "abcd", "a=b^c#d", "0", "17", "007", "-3", "日本語", "9" * 25]
    values = ["", "", ":2", ":-.5", ":1e-3", ":0", ":red ", ":x7\t"]
    for _ in range(n_lines):
        line = rng.choice(heads)
        for _ in range(rng.integers(1, 4)):
            size = rng.choice([0, 1, 5, 300], p=[0.1, 0.2, 0.68, 0.02])
            words = [*map(str.__add__, rng.choice(names, size), rng.choice(values, size))]
            words += rng.choice([":3", ":0", ":0.25"], rng.integers(3)).tolist()
            line += " ".join(["|" + rng.choice(spaces), *words]) + rng.choice(["", " ", "\t"])
        yield str(line)


def assert_as_vowpal_wabbit(lines, bits):
    workspace = pytest.importorskip("vowpalwabbit").Workspace(f"--quiet --noconstant -b {bits}")
    X, y, weights, offsets, tags = whole(
        "\n".join(lines).encode(), n_features=2**bits, batch_size=77
    )
    assert len(y) == len(lines)
    for row, line in enumerate(lines):
        example = workspace.parse(line)
        expected = np.zeros(2**bits)
        for index, value in example.iter_features():
            expected[index % 2**bits] += value
        assert np.abs(X[row].toarray()[0] - expected).max() < 1e-5, line
        label = example.get_simplelabel_label()
        assert_array_equal(y[row], np.nan if label > 3e38 else label)
        assert weights[row] == example.get_simplelabel_weight()
        assert offsets[row] == example.get_simplelabel_initial()
        assert tags[row] == example.get_tag()
        workspace.finish_example(example)


def test_equals_vowpal_wabbit():
    assert_as_vowpal_wabbit(list(random_lines(300)), 12)


def test_equals_vowpal_wabbit_on_rcv1(real_data):
    text = gzip.decompress((real_data / "formats/rcv1_small.vw.gz").read_bytes())
    assert_as_vowpal_wabbit(text.decode().splitlines(), 16)


def test_a_line_by_hand():
    X, y, weights, offsets, tags = whole(
        b"-1 2 0.5 'id |user:2 age:1.5 7 7 | tall\n|", n_features=2**30
    )
    user = murmurhash3_32("user", positive=True)
    expected = {
        murmurhash3_32("age", user, True): 3,
        user + 7: 4,
        murmurhash3_32("tall", 0, True): 1,
    }
    assert dict(zip(X.indices, X.data, strict=True)) == {k % 2**30: v for k, v in expected.items()}
    assert_allclose([y, weights, offsets], [[-1, np.nan], [2, 1], [0.5, 0]])
    assert tags.tolist() == ["id", ""]


@pytest.mark.parametrize("end", ["\r\n", "\r", "\n \n"])
def test_line_ends_and_pieces_change_nothing(end, monkeypatch):
    lines = list(random_lines(40))
    X, *expected = whole("\n".join(lines).encode())
    monkeypatch.setattr("sklearn_recsys.io._lines.PIECE_BYTES", 7)
    found, *rest = whole(end.join(lines).encode("utf-8-sig"), batch_size=3)
    assert (found != X).nnz == 0
    for a, b in zip(rest, expected, strict=True):
        assert_array_equal(a, b)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 3:0.5", "no |.*iter_svmlight"),
        (b"1,2 | a", "'1,2' is not a label"),
        (b"nan | a", "not a label"),
        (b"1 tag | a", "'tag' is no weight"),
        (b"1 1 0 4 | a", "'4' is no weight"),
        (b"1 -2 | a", "negative"),
        (b"1 2 | a", "sample_weight=True"),
        (b"1 1 2 | a", "offset=True"),
        (b"1 | a:red|n b", "Put a space"),
        (b"1 |n:x a", "as scale"),
        *((b"1 | " + w, "is not name") for w in b"a: a:0,5 a:1:2 a:1e999 a:NaN a:b:c :b".split()),
        ("1 | a".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"1 | a", mtime=0), "compressed"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(ValueError, match=f"Line 3 of .*{message.replace('|', '[|]')}"):
        list(iter_vw(BytesIO(b"1 | a\n\n" + line)))


def test_random_bytes_give_a_sound_matrix_or_an_error():
    rng, n_read = np.random.default_rng(0), 0
    for _ in range(2000):
        text = b"|" + bytes(rng.choice(list(b"||  ::\n\r1a.-e'\0\xff"), rng.integers(12)).tolist())
        try:
            X = whole(text, n_features=8)[0]
        except ValueError as error:
            assert str(error).startswith("Line ")  # noqa: PT017
        else:
            X.check_format(full_check=True)
            n_read += 1
    assert n_read > 200
