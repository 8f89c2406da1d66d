import bz2
import gzip
import io
import lzma
import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from sklearn_recsys import FFMClassifier, FTRLClassifier, iter_svmlight

from reference import svmlight
from support import snapshot

CLEAN = b"1 1:0.5 3:-2\n-1 2:1 4:1e-3\n0.25\n"


def whole(source, **options):
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    matrices, *vectors = zip(*iter_svmlight(source, **options), strict=True)
    return sp.vstack(matrices), *map(np.concatenate, vectors)


def assert_same(found, expected):
    for part in ("shape", "dtype", "indptr", "indices", "data"):
        assert_equal(getattr(found[0], part), getattr(expected[0], part))
    assert_equal(found[1:], expected[1:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("zero_based", [True, False])
def test_equals_scikit_learn(tmp_path, dtype, zero_based):
    rng, path = np.random.default_rng(0), str(tmp_path / "rows")
    X = sp.csr_matrix(rng.normal(size=(3000, 60)) ** 9 * (rng.random((3000, 60)) < 0.2))
    queries = np.arange(3000) // 7
    dump_svmlight_file(X, rng.random(3000), path, zero_based=zero_based, query_id=queries)
    options = {"zero_based": zero_based, "dtype": dtype, "query_id": True}
    assert_same(whole(path, batch_size=700, **options), load_svmlight_file(path, **options))


@pytest.mark.parametrize(
    "name",
    [
        "formats/heart_scale.gz",
        "formats/mq2008_qid.txt.gz",
        "a9a/a9a.t.gz",
        "agaricus/agaricus.txt.test.gz",
        "ranking/rank.test.gz",
    ],
)
def test_public_files_equal_scikit_learn(real_data, name):
    options = {"zero_based": False, "query_id": "qid" in name}
    assert_same(whole(real_data / name, **options), load_svmlight_file(real_data / name, **options))


def test_a_public_libffm_file_equals_the_slow_reader(real_data):
    path = real_data / "formats/small_train.txt.gz"
    rows = svmlight.read(gzip.decompress(path.read_bytes()), 10_000)
    X, y, fields = whole(path, fields=True, batch_size=64)
    assert y.tolist() == [label for label, _, _ in rows]
    expected = [entry for _, _, entries in rows for entry in sorted(entries.items())]
    assert list(zip(X.indices, zip(fields, X.data, strict=True), strict=True)) == expected


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b" ", b"  \t").replace(b"\n", b" \n\n \n  "),
        CLEAN.replace(b"\n", "# 5:1, café\n#\n".encode("latin-1")),
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b"+1.0 qid:7 3:-2. 01:.25 1:25E-2\n-1 4:0.001 2:+1\n.25",
    ],
)
def test_however_a_file_is_saved(text):
    X, y = whole(text)
    assert_array_equal(X.toarray(), [[0, 0.5, 0, -2, 0], [0, 0, 1, 0, 0.001], [0] * 5])
    assert y.tolist() == [1, -1, 0.25]


@pytest.mark.parametrize(("suffix", "module"), [(".GZ", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files(tmp_path, suffix, module):
    (path := tmp_path / f"rows{suffix}").write_bytes(module.compress(CLEAN))
    assert_same(whole(path), whole(CLEAN))
    with pytest.raises(ValueError, match="is compressed"):
        whole(path.read_bytes())
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(EOFError):
        whole(path)


def test_batches_have_the_size_asked_for_and_stay_as_they_were():
    text = "".join(f"{i} {i}:{i}\n" for i in range(50_000)).encode()
    batches = list(iter_svmlight(io.BytesIO(text)))
    assert [X.shape for X, _ in batches] == [(20_000, 50_000)] * 2 + [(10_000, 50_000)]
    for part in zip(*((X.indices, X.data, y) for X, y in batches), strict=True):
        assert_array_equal(np.concatenate(part), np.arange(50_000))
    assert list(iter_svmlight(io.BytesIO(b"# no rows\n"))) == []


class Endless(io.RawIOBase):
    def __init__(self, text):
        self.text = text

    def read(self, size):
        return self.text * (size // len(self.text))


def test_a_stream_is_read_only_as_far_as_needed():
    stream = Endless(b"1 0:1\n")
    assert next(iter_svmlight(stream, n_features=1, batch_size=5))[1].tolist() == [1] * 5
    assert not stream.closed
    with pytest.raises(ValueError, match="Pass n_features"):
        next(iter_svmlight(stream))


def test_the_limit_on_a_line():
    with pytest.raises(ValueError, match=r"Line 1 .* 16,777,216 bytes"):
        next(iter_svmlight(Endless(b" 1:1"), n_features=2))
    longest = b"1 0:2".rjust(2**24)
    assert whole(b"0\n" + longest + b"\r\n0", n_features=1)[0].data.tolist() == [2]
    with pytest.raises(ValueError, match=r"Line 2 .* longer"):
        whole(b"0\n " + longest + b"\r\n0", n_features=1)


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        (b"yes 1:1", {}, "'yes' is not a label"),
        (b"1:1 2:1", {}, "'1:1' is not a label"),
        (b"1,2 1:1", {}, "'1,2' has a comma"),
        (b"1 1:0,5", {}, "decimal points"),
        (b"1 |f 1:1", {}, "Vowpal Wabbit"),
        (b"1 1:1\xc2\xa02:1", {}, "not ASCII"),
        ("1 1:1".encode("utf-16"), {}, "UTF-16"),
        (b"1 1: 2", {}, "'1:' is not index:value"),
        (b"1 -1:2", {}, "'-1:2' is not index:value"),
        (b"1 {0}:2", {}, r"'\{0\}:2' is not index:value"),
        (b"1 0:1:2", {}, "'0:1:2' is not index:value, the form"),
        (b"1 qid:9223372036854775808", {}, "not a query id"),
        (b"1 1:1", {"query_id": True}, "not followed by qid"),
        (b"1 0:1", {"zero_based": False}, "zero_based=True"),
        (b"1 5:1", {"n_features": 5}, "past 4.*zero_based=False"),
        (b"1 18446744073709551617:1", {}, "past 2,147,483,646"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, options, message):
    (path := tmp_path / "rows.txt").write_bytes(b"1 qid:1 1:1\r\n\n# note\n" + line)
    with pytest.raises(ValueError, match=f"^Line 4 of .*rows.txt: .*{message}"):
        whole(path, **options)


@pytest.mark.parametrize(
    "option",
    [
        {"source": 3},
        {"n_features": 0},
        {"n_features": 2**31},
        {"zero_based": "auto"},
        {"batch_size": 1e5},
        {"dtype": int},
        {"n_fields": -1},
        {"fields": [0, 1]},
    ],
)
def test_a_bad_parameter_is_refused_at_the_call(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        iter_svmlight(**{"source": os.devnull} | option)


def test_a_file_in_text_mode_is_refused():
    with pytest.raises(TypeError, match="'rb'"):
        whole(io.StringIO("1 1:1"))


def test_fields_follow_their_entries():
    text = b"0\n1 qid:-3 2:9:1 0:4:2 1:9:0.5 3:0:7\n"
    X, _, fields = whole(text, fields=True, batch_size=1)
    assert_equal((X.indices, X.data, fields), ([0, 4, 9], [7, 2, 1.5], [3, 0, 2]))
    assert_equal(whole(text[2:], fields=True, query_id=True)[2:], ([-3], [3, 0, 2]))
    with pytest.raises(ValueError, match=r"Line 2 .* Raise n_fields"):
        whole(text, n_fields=3)
    with pytest.raises(ValueError, match="needs libffm"):
        whole(CLEAN, fields=True)


@pytest.mark.parametrize("cls", [FTRLClassifier, FFMClassifier])
@pytest.mark.parametrize("options", [{}, {"n_features": 12, "n_fields": 3}])
def test_batches_train_like_the_whole_matrix(cls, options):
    columns = np.random.default_rng(0).integers(4, size=(200, 3)) + np.array([0, 4, 8])
    lines = [f"{(a + b) % 2} 2:{c}:1 0:{a}:1 1:{b}:1" for a, b, c in columns]
    text = "\n".join(["1", "0 0:1:1", *lines]).encode()  # the first batches lack some fields
    streamed, expected = cls(random_state=0), cls(random_state=0)
    for X, y in iter_svmlight(io.BytesIO(text), batch_size=1, **options):
        streamed.partial_fit(X, y, classes=[0, 1])
    if cls is FFMClassifier:
        assert streamed.field_names_ == ["0", "1", "2"]
        expected.set_params(fields=np.arange(12) // 4)
    expected.partial_fit(*whole(text), classes=[0, 1])
    assert_equal(snapshot(streamed)["model"], snapshot(expected)["model"])
