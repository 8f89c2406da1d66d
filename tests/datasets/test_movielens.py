import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_equal

from sklearn_recsys.datasets import fetch_movielens

FILES = {
    "u.data": "1\t7\t4\t1000\n2\t8\t1\t2000\n",
    "u.user": "1|30|F|pilot|01234\n2|41|M|none|T8H1N\n",
    "u.item": f'7|"Été" (1999)|1-Jan-1999||link|0|1{"|0" * 16}|1\n8|Untitled||||1{"|0" * 18}\n',
}
EXPECTED = {
    "ratings": [
        {"user": 1, "item": 7, "rating": 4.0, "timestamp": 1000},
        {"user": 2, "item": 8, "rating": 1.0, "timestamp": 2000},
    ],
    "users": [
        {"user": 1, "age": 30, "gender": "F", "occupation": "pilot", "zip_code": "01234"},
        {"user": 2, "age": 41, "gender": "M", "occupation": "none", "zip_code": "T8H1N"},
    ],
    "films": [
        {"item": 7, "title": '"Été" (1999)', "year": 1999.0, "genres": ["Action", "Western"]},
        {"item": 8, "title": "Untitled", "year": np.nan, "genres": ["unknown"]},
    ],
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode("latin-1"))
    return tmp_path


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The options that fetch a small archive from loopback, and the paths that were requested."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with zipfile.ZipFile(tmp_path / "small.zip", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(f"ml-100k/{name}", text.encode("latin-1"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = {
            "url": f"http://127.0.0.1:{server.server_port}/small.zip",
            "sha256": hashlib.sha256((tmp_path / "small.zip").read_bytes()).hexdigest(),
            "data_home": tmp_path / "home",
            "as_frame": False,
        }
        yield options, requests
        server.shutdown()


def test_a_download_is_cached_and_replaced_if_damaged(mirror):
    options, requests = mirror
    with pytest.raises(OSError, match="download_if_missing"):
        fetch_movielens(download_if_missing=False, **options)
    for may_download in (True, True, False):
        assert_equal(fetch_movielens(download_if_missing=may_download, **options), EXPECTED)
    assert len(requests) == 1
    (options["data_home"] / "movielens" / "ml-100k.zip").write_bytes(b"cut short")
    with pytest.raises(OSError, match="checksum"):
        fetch_movielens(download_if_missing=False, **options)
    with pytest.warns(UserWarning, match="checksum"):
        assert_equal(fetch_movielens(**options), EXPECTED)
    assert len(requests) == 2


def test_an_archive_with_another_checksum_is_not_kept(mirror):
    options = mirror[0] | {"sha256": None}
    with pytest.raises(OSError, match="checksum"):
        fetch_movielens(**options)
    assert list((options["data_home"] / "movielens").iterdir()) == []


def test_a_folder_is_read_however_it_is_saved(folder):
    assert_equal(fetch_movielens(folder=folder).films.to_dict("records"), EXPECTED["films"])
    for name, text in FILES.items():
        (folder / name).unlink()
        saved = text.replace("\n", " \r\n\r\n").strip().encode("utf-8-sig")
        (folder / f"{name}.gz").write_bytes(gzip.compress(saved))
    assert_equal(fetch_movielens(folder=folder, as_frame=False, encoding="utf-8-sig"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user\titem\trating\ttime\n1\t7\t4\t1000", "Line 1 of u.data.*header"),
        ("1\t7\t4\t1000\n1,7,4,1000", "Line 2 of u.data.*4 fields"),
        ("1\t4\t7\t1000", "from 1 to 5"),
        ("\n", "empty"),
    ],
)
def test_a_bad_file_is_named(folder, content, message):
    (folder / "u.data").write_text(content)
    with pytest.raises(ValueError, match=message):
        fetch_movielens(folder=folder)


def test_a_missing_or_cut_file_is_named(folder):
    with pytest.raises(FileNotFoundError, match=r"ratings\.dat"):
        fetch_movielens("1m", folder=folder)
    (folder / "ratings.dat.gz").write_bytes(gzip.compress(b"1::7::4::1000")[:-9])
    with pytest.raises(ValueError, match="cannot be unpacked"):
        fetch_movielens("1m", folder=folder)


def test_the_real_set_has_its_published_size(real_data):
    data = fetch_movielens(folder=real_data / "ml100k")
    assert [len(table) for table in data.values()] == [100_000, 943, 1682]
