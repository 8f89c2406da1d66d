"""The MovieLens ratings of the GroupLens project."""

import gzip
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

from .._core import parameters as accepts

URL = "https://files.grouplens.org/datasets/movielens/ml-{}.zip"
MAX_FILE_BYTES = 2**27  # five times the largest real file
GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)
COLUMNS = {
    "ratings": ("user", "item", "rating", "timestamp"),
    "users": ("user", "age", "gender", "occupation", "zip_code"),
    "films": ("item", "title", "year", "genres"),
}


def _rating(user: str, item: str, rating: str, timestamp: str) -> tuple[Any, ...]:
    if not 1 <= float(rating) <= 5:
        raise ValueError("a rating runs from 1 to 5")
    return int(user), int(item), float(rating), int(timestamp)


def _user(user: str, age: str, gender: str, occupation: str, zip_code: str) -> tuple[Any, ...]:
    return int(user), int(age), gender.strip(), occupation.strip(), zip_code.strip()


def _user_of_1m(user: str, gender: str, age: str, *rest: str) -> tuple[Any, ...]:
    return _user(user, age, gender, *rest)


def _film(item: str, title: str, genres: list[str]) -> tuple[Any, ...]:
    years = re.findall(r"\((\d{4})\)", title)
    return int(item), title.strip(), float(years[-1]) if years else np.nan, genres


def _film_of_100k(item: str, title: str, *rest: str) -> tuple[Any, ...]:
    flags = rest[3:]  # after two dates and a link
    return _film(item, title, [name for name, flag in zip(GENRES, flags, strict=True) if int(flag)])


def _film_of_1m(item: str, title: str, genres: str) -> tuple[Any, ...]:
    return _film(item, title, genres.strip().split("|"))


class _File(NamedTuple):
    name: str
    separator: str
    n_fields: int
    parse: Callable[..., tuple[Any, ...]]


FILES = {
    "100k": {
        "ratings": _File("u.data", "\t", 4, _rating),
        "users": _File("u.user", "|", 5, _user),
        "films": _File("u.item", "|", 5 + len(GENRES), _film_of_100k),
    },
    "1m": {
        "ratings": _File("ratings.dat", "::", 4, _rating),
        "users": _File("users.dat", "::", 5, _user_of_1m),
        "films": _File("movies.dat", "::", 3, _film_of_1m),
    },
}
SHA256 = {
    "100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
}


def fetch_movielens(
    version: str = "100k",
    *,
    folder: str | os.PathLike | None = None,
    data_home: str | os.PathLike | None = None,
    download_if_missing: bool = True,
    url: str | None = None,
    sha256: str | None = None,
    encoding: str = "latin-1",
    as_frame: bool = True,
) -> Bunch:
    """Load MovieLens ratings with their users and films, from a cached download or a folder.

    The data belongs to GroupLens. Its terms, in the archive's README, ask for credit, and forbid
    redistribution and commercial use without permission.

    Parameters
    ----------
    version : {"100k", "1m"}, default="100k"
        The data set.
    folder : path, default=None
        Read this folder, and download nothing. It holds u.data, u.user and u.item, or for "1m"
        ratings.dat, users.dat and movies.dat. Each may be gzipped. It may also be the zip archive.
    data_home : path, default=None
        Where the download is kept. None is scikit-learn's cache, ``~/scikit_learn_data``.
    download_if_missing : bool, default=True
        If False, an archive that is not in the cache raises OSError.
    url : str, default=None
        A mirror of the archive. None is GroupLens's server.
    sha256 : str, default=None
        The checksum that the archive must have. None is that of GroupLens's.
    encoding : str, default="latin-1"
        That of the files. The default is GroupLens's; set it if they were saved in another.
    as_frame : bool, default=True
        Whether the tables are pandas frames, or lists of dicts.

    Returns
    -------
    Bunch
        ratings : user, item, rating, timestamp
        users : user, age, gender, occupation, zip_code
        films : item, title, year, and genres as a list

    References
    ----------
    Harper and Konstan (2015), "The MovieLens datasets: history and context".

    Examples
    --------
    >>> from sklearn_recsys.datasets import fetch_movielens
    >>> data = fetch_movielens()  # doctest: +SKIP
    >>> data.ratings.shape  # doctest: +SKIP
    (100000, 4)

    A folder needs no network:

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "ratings.dat").write_text("1::7::4::1000")
    ...     _ = pathlib.Path(folder, "users.dat").write_text("1::F::25::3::55455")
    ...     _ = pathlib.Path(folder, "movies.dat").write_text("7::Rain (1999)::Drama|War")
    ...     fetch_movielens("1m", folder=folder, as_frame=False).films
    [{'item': 7, 'title': 'Rain (1999)', 'year': 1999.0, 'genres': ['Drama', 'War']}]
    """
    accepts.one_of(*FILES).check("version", version)
    if as_frame:
        import pandas as pd
    if folder is None:
        path = Path(get_data_home(data_home), "movielens", f"ml-{version}.zip")
        checksum = (sha256 or SHA256[version]).lower()
        folder = _cached(path, url or URL.format(version), checksum, download_if_missing)
    tables = Bunch()
    for key, file in FILES[version].items():
        rows = list(_rows(Path(folder).expanduser(), file, encoding))
        if not rows:
            raise ValueError(f"{file.name} in {folder} is empty. Download it again.")
        if as_frame:
            tables[key] = pd.DataFrame(rows, columns=COLUMNS[key])
        else:
            tables[key] = [dict(zip(COLUMNS[key], row, strict=True)) for row in rows]
    return tables


def _cached(path: Path, url: str, sha256: str, may_download: bool) -> Path:
    if not may_download:
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
            return path
        raise OSError(f"{path} is missing or fails its checksum. Set download_if_missing=True.")
    path.parent.mkdir(exist_ok=True)
    try:
        return fetch_file(url, path.parent, path.name, sha256)
    except OSError as error:
        raise OSError(
            f"Could not get {url} ({error}). Try again, or pass a copy of the data as folder."
        ) from error


def _content(source: Path, name: str) -> bytes:
    """Archives are read in place, never unpacked."""
    if source.is_file():
        with zipfile.ZipFile(source) as archive:
            for member in archive.namelist():
                if member.rpartition("/")[2] == name:
                    with archive.open(member) as stream:
                        return stream.read(MAX_FILE_BYTES + 1)
    for path, opener in ((source / name, open), (source / f"{name}.gz", gzip.open)):
        if path.is_file():
            with opener(path, "rb") as stream:
                return stream.read(MAX_FILE_BYTES + 1)
    raise FileNotFoundError(
        f"{source} holds no {name} or {name}.gz. Pass the folder that does, or another version."
    )


def _rows(source: Path, file: _File, encoding: str) -> Iterator[tuple[Any, ...]]:
    try:
        content = _content(source, file.name)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"{file.name} cannot be unpacked from {source}: {error}. Download it again."
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{file.name} is past the limit of {MAX_FILE_BYTES:,} bytes. Check it.")
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), encoding), 1):
        fields = line.strip().split(file.separator)
        if not any(fields):
            continue
        try:
            if len(fields) != file.n_fields:
                raise ValueError(f"expected {file.n_fields} fields between {file.separator!r}")
            yield file.parse(*fields)
        except ValueError as error:
            raise ValueError(
                f"Line {number} of {file.name} is {line[:80]!r}: {error}. Use the file as "
                "GroupLens ships it, without a header; if only its encoding differs, set encoding."
            ) from error
