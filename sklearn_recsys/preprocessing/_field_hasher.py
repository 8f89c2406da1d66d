"""The FieldHasher transformer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags

from .._base.estimator import Estimator
from .._base.sparse_output import SparseTransformer
from .._core import parameters as accepts
from .._core.scan import all_finite
from .._core.warn import warn
from .._data.column import Buffers, Column, unsupported
from .._data.fields import FieldMatrix, attach_fields
from .._data.table import Table, check_columns, is_records, read_columns, warn_if_renamed
from ._crosses import Crosses, as_crosses, expanded, matching
from ._encoder import Encoder, Field, Form, Kind, Layout
from ._parts import Arrays, encode_in_parts, threads_for, usual_row_size
from ._profile import Profile
from ._readers import encode_columns, encode_records, needs_gil

KINDS = {
    "categorical_features": Kind.CATEGORICAL,
    "binned_features": Kind.BINNED,
    "raw_features": Kind.RAW,
}
LAYOUTS = {
    "text_features": Layout.TEXT,
    "weighted_features": Layout.WEIGHTED,
    "vector_features": Layout.VECTORS,
    "time_features": Layout.TIME,
}
DECLARATIONS = {parameter: (kind, Layout.PLAIN) for parameter, kind in KINDS.items()} | {
    parameter: (Kind.CATEGORICAL, layout) for parameter, layout in LAYOUTS.items()
}
UNFITTED = Profile.of_names([])
WARNINGS = {
    Form.NUMBER: "held words in fit, but now holds numbers or bools, which hash to other features. "
    "Write them as in fit.",
    Form.WORD: "held numbers or bools in fit, but now holds text, which hashes to other features. "
    "Convert it with pandas.to_numeric, or list it in binned_features.",
    Form.VECTOR: "is in raw_features and holds lists, whose numbers are added up into one feature. "
    "List a column of vectors in vector_features.",
}


def _is_names(value: Any) -> bool:
    return (
        hasattr(value, "__len__")
        and not isinstance(value, str)
        and all(isinstance(name, str | np.integer) or type(name) is int for name in value)
    )


# Every request checks these, and `accepts.NONE | ...` would take twice the calls.
NAMES = accepts.Accepts("None or a list of column names", lambda v: v is None or _is_names(v))
CROSSES = accepts.Accepts(
    'None or a list of tuples of two or more column names, such as [("site", "device")]',
    lambda v: (
        v is None or (isinstance(v, list | tuple) and all(_is_names(c) and len(c) > 1 for c in v))
    ),
)
NGRAM_RANGE = accepts.Accepts(
    "a pair of integers, with 1 <= shortest <= longest <= 16",  # the kernel's MAX_NGRAM
    lambda v: (
        type(v) in (tuple, list)
        and len(v) == 2
        and type(v[0]) is type(v[1]) is int
        and 1 <= v[0] <= v[1] <= 16
    ),
)


def _field(name: str, fields: dict[str, Field]) -> Field:
    return fields.get(name) or fields.setdefault(name, Field(name, Kind.AUTO))


def _buffers(column: Column, field: Field) -> Buffers:
    """The encoder itself refuses the odd cells of an object column, one by one."""
    if field.layout == Layout.TIME and column.kind == "time":
        return Buffers(column.cells.values)
    buffers = column.buffers()
    if isinstance(buffers.values, np.ndarray) and buffers.values.dtype.kind in "mMcV":
        if column.kind == "time":
            raise TypeError(
                f"Column {field.name!r} has dtype {buffers.values.dtype}. List it in "
                "time_features, to get its hour and weekday."
            )
        raise unsupported(field.name, f"has dtype {buffers.values.dtype}")
    return buffers


def _keys(records: list[Any]) -> Iterator[str]:
    """Nothing is read unless they are asked for. The encoder refuses a row that is no dict."""
    yield from map(str, set().union(*(row for row in records if isinstance(row, Mapping))))


def _column_named(name: str, X: Any) -> Column:
    return next(column for column in read_columns(X).columns if str(column.name) == name)


def _check_keys(keys: set[str], profile: Profile) -> None:
    if keys <= profile.names:
        return
    if profile.required and keys.isdisjoint(profile.names):
        warn(
            "No key of X is a column that fit saw, so every feature is a new one. Those are "
            f"{sorted(profile.names)[:50]}."
        )
    else:
        warn_if_renamed(keys, profile.names, profile.required)


@lru_cache
def _empty_row(width: int) -> sp.csr_matrix:
    return sp.csr_matrix((1, width), dtype=np.float32)


def _matrix(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> sp.csr_matrix:
    if len(indptr) != 2:
        return sp.csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, width))
    row = object.__new__(FieldMatrix)  # SciPy's constructor costs as much as hashing a request
    row.__dict__.update(vars(_empty_row(width)))
    row.data, row.indices, row.indptr = data, indices, indptr
    return row


@dataclass(kw_only=True, repr=False, eq=False)
class FieldHasher(SparseTransformer, Estimator):
    """Hash raw columns into a sparse matrix.

    It takes pandas, polars or Arrow frames, 2-D arrays and lists of dicts. Each value becomes a
    feature named by its column and itself; a list gives one for each item, and a missing value
    none. The result depends on values and column names alone, never on dtypes, so chunks of a
    stream and single requests agree. Without `n_bins`, `transform` needs no `fit`.

    A whole number may be an id or a count. Unless its column is declared, it gives two features:
    itself, and its bin on a log scale. Any other number gives its bin.

    Parameters
    ----------
    n_features : int, default=2**20
        The number of output columns. Features that collide are added up.
    categorical_features : list of column names, default=None
        Columns whose numbers are ids. The columns of an array are named 0, 1, 2 and so on.
    binned_features : list of column names, default=None
        Columns whose numbers are counts or measurements, to be binned.
    raw_features : list of column names, default=None
        Columns whose numbers pass through as the value of one feature. Scale them first.
    bins_per_octave : int, default=2
        The number of bins from any size to its double. With 2, the edges are 1, 1.5, 2, 3, 4, 6...
    n_bins : int, default=None
        If given, `fit` learns up to this many quantile bins for each column of numbers, in place
        of the log scale. A column that looks like amounts in `fit` then gives its bin alone, so
        list your ids in `categorical_features`.
    crosses : list of tuples of column names, default=None
        Each tuple adds a feature for the combination of its columns' values.
    cross_patterns : list of tuples of patterns, default=None
        As `crosses`, for all different columns that match: ``[("user_*", "item_*")]`` crosses
        each user column with each item column. The patterns are those of `fnmatch`.
    text_features : list of column names, default=None
        Columns of free text. Each word counts, whatever its case.
    ngram_range : tuple of two ints, default=(1, 1)
        The fewest and the most words in a feature of free text. (1, 2) adds pairs of neighbours.
    weighted_features : list of column names, default=None
        Columns whose cells are dicts from a tag to its weight, which is the feature's value.
    vector_features : list of column names, default=None
        Columns whose cells are vectors, such as embeddings. Each position is a feature.
    time_features : list of column names, default=None
        Columns of timestamps, dates or ISO 8601 text. Each gives its hour and its weekday. A time
        with a zone gives those of UTC.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns, if `fit` was given a table. Later tables must match.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if these are all strings.

    Examples
    --------
    >>> from sklearn_recsys import FieldHasher
    >>> hasher = FieldHasher(categorical_features=["user"], crosses=[("user", "site")])
    >>> X = hasher.transform([{"user": 17, "site": "news", "tags": ["a", "b"]}, {"user": 4}])
    >>> X.shape, X.getnnz(axis=1).tolist()
    ((2, 1048576), [5, 1])
    """

    n_features: int = 2**20
    categorical_features: Sequence[str | int] | None = None
    binned_features: Sequence[str | int] | None = None
    raw_features: Sequence[str | int] | None = None
    bins_per_octave: int = 2
    n_bins: int | None = None
    crosses: Sequence[Sequence[str | int]] | None = None
    cross_patterns: Sequence[Sequence[str]] | None = None
    text_features: Sequence[str | int] | None = None
    ngram_range: tuple[int, int] = (1, 1)
    weighted_features: Sequence[str | int] | None = None
    vector_features: Sequence[str | int] | None = None
    time_features: Sequence[str | int] | None = None

    _accepts: ClassVar = dict.fromkeys(DECLARATIONS, NAMES) | {
        "n_features": accepts.integer(1),
        "bins_per_octave": accepts.integer(1, 1024),
        "n_bins": accepts.NONE | accepts.integer(2),
        "crosses": CROSSES,
        "cross_patterns": CROSSES,
        "ngram_range": NGRAM_RANGE,
    }

    def __sklearn_is_fitted__(self) -> bool:
        return self.n_bins is None or self.n_bins == self._profile.n_bins

    @property
    def _profile(self) -> Profile:
        return vars(self).get("_model", UNFITTED)

    def _load_model(self, state: dict[str, Any]) -> Profile:
        return Profile.from_state(state)

    def _upgrade(self, state: dict[str, Any]) -> dict[str, Any]:
        names = state["attributes"].get("feature_names_in_")
        if state["model"] is None and names is not None:  # before format 3, they were all it knew
            return state | {"model": Profile.of_names(list(names)).to_state()}
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.n_bins is not None
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns, to check later rows by, and learn their bins if `n_bins` is set.

        Parameters
        ----------
        X : data frame, 2-D array or list of dicts
            The raw rows.
        y : None
            Ignored.

        Returns
        -------
        self
            This hasher.
        """
        fields = self._declared(UNFITTED)
        with self._all_or_nothing():
            self._forget()
            if is_records(X):
                profile = Profile.of_records(X)
            else:
                table = read_columns(X)
                self._check_names(list(map(str, table.names)), fields)
                check_columns(self, table.names, table.shape[1], reset=True)
                profile = Profile.of_table(table)
            if self.n_bins is not None:
                profile = profile.with_bins(read_columns(X), fields, self.n_bins)
            self._model = profile
        return self

    def transform(self, X: Any) -> sp.csr_matrix:
        """Hash the rows.

        Parameters
        ----------
        X : data frame, 2-D array or list of dicts
            The raw rows. In a dict, an absent key is a missing value.

        Returns
        -------
        csr_matrix of shape (n_samples, n_features)
            float32, with sorted and distinct indices.
        """
        profile = self._profile
        fields = self._declared(profile)
        if self.n_bins is not None:
            self._check_fitted()
        if is_records(X):
            records = list(X)
            shape = len(records), len(records[0])
            crosses = self._crossed_fields(fields, _keys(records))
            encoder = Encoder(*shape, self.n_features, self.bins_per_octave, crosses)
            encode_records(encoder, fields, records)
            if profile.names:
                _check_keys(set(encoder.field_names[len(crosses) :]), profile)
            encoders, arrays = [encoder], encoder.finish()
        else:
            table = read_columns(X)
            names = list(map(str, table.names))
            self._check_as_fitted(table.names)
            self._check_names(names, fields)
            if profile.names:
                _check_keys(set(names), profile)
            encoders, arrays = self._encode_table(table, names, fields)
        surprises = [pair for encoder in encoders for pair in encoder.surprises(profile.forms)]
        for name, form in dict.fromkeys(surprises):
            if form != Form.DECIMAL:
                warn(f"Column {name!r} {WARNINGS[form]}")
            else:
                _column_named(name, X).warn_if_amounts("list the column in categorical_features")
        if damaged := sorted({name for encoder in encoders for name in encoder.lost_digits()}):
            warn(
                f"The columns {damaged} hold floats past 2**53. If those are ids, they have lost "
                "digits: read them as strings or Int64. If not, list them in binned_features."
            )
        data, indices, indptr, entry_fields = arrays
        if self._passes_amounts() and not all_finite(data):
            raise ValueError(
                "A sum or cross of raw_features, weights or vectors overflows float32. Scale them "
                "down."
            )
        hashed = _matrix(data, indices, indptr, self.n_features)
        attach_fields(hashed, encoders[0].field_names, entry_fields)
        return hashed

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return "fieldhasher0", "fieldhasher1" and so on, because a hash cannot be undone.

        Parameters
        ----------
        input_features : array-like of str, default=None
            If given, they have to match the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_features,)
            A name for each column of the output.
        """
        self._check_parameters()
        self._check_fitted()
        if input_features is not None:
            given = list(input_features)
            if given != list(getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != (width := getattr(self, "n_features_in_", len(given))):
                raise ValueError(f"input_features should have length equal to {width}.")
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{j}" for j in range(self.n_features)], object)

    def _encode_table(
        self, table: Table, names: list[str], declared: dict[str, Field]
    ) -> tuple[list[Encoder], Arrays]:
        """Return an encoder for each part of the rows, and their joint result."""

        def encode(part: slice, columns: list[Buffers], room: Arrays | None) -> Encoder:
            own = declared if room is None else self._declared(self._profile)  # a thread's fields
            n_rows, crosses = part.stop - part.start, self._crossed_fields(own, names)
            settings = self.n_features, self.bins_per_octave, crosses
            encoder = Encoder(n_rows, len(names), *settings, first_row=part.start, room=room)
            encode_columns(encoder, [_field(name, own) for name in names], columns, n_rows)
            return encoder

        fields = [_field(name, declared) for name in names]
        buffers, n_threads = list(map(_buffers, table.columns, fields)), threads_for(*table.shape)
        if n_threads == 1 or any(map(needs_gil, fields, buffers)):
            encoder = encode(slice(0, table.n_rows), buffers, None)
            return [encoder], encoder.finish()
        row_size = usual_row_size(fields, buffers, self._crossed_fields(declared, names))
        return encode_in_parts(encode, buffers, table.n_rows, row_size, n_threads)

    def _declared(self, profile: Profile) -> dict[str, Field]:
        """The fields that the parameters name, or that have bins."""
        self._check_parameters()
        fields: dict[str, Field] = {}
        for parameter in DECLARATIONS:
            if (names := getattr(self, parameter)) is not None:
                kind, layout = DECLARATIONS[parameter]
                for name in dict.fromkeys(map(str, names)):
                    if name in fields:
                        raise ValueError(
                            f"Column {name!r} may be in only one of {list(DECLARATIONS)}."
                        )
                    fields[name] = Field(name, kind, None, layout, self.ngram_range)
        for name, cuts in profile.cuts.items() if self.n_bins else ():
            default = Kind.BINNED if name in profile.amounts else Kind.AUTO
            kind = fields[name].kind if name in fields else default
            if kind in (Kind.AUTO, Kind.BINNED):
                fields[name] = Field(name, kind, cuts.tobytes())
        return fields

    def _passes_amounts(self) -> bool:
        return not (self.raw_features is self.weighted_features is self.vector_features is None)

    def _crosses(self, names: Iterable[str]) -> Crosses:
        """The crosses of rows that have these columns."""
        crosses = as_crosses(self.crosses)
        if not self.cross_patterns:
            return crosses
        return expanded(crosses, as_crosses(self.cross_patterns), frozenset(names))

    def _crossed_fields(
        self, fields: dict[str, Field], names: Iterable[str]
    ) -> list[tuple[Field, ...]]:
        if not (self.crosses or self.cross_patterns):
            return []
        return [tuple([_field(name, fields) for name in cross]) for cross in self._crosses(names)]

    def _check_names(self, names: list[str], declared: dict[str, Field]) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"X has several columns named {repeated}. Give each its own name.")
        if absent := sorted(set(declared).union(*as_crosses(self.crosses)) - set(names)):
            hint = " Patterns belong in cross_patterns." if "*" in "".join(absent) else ""
            raise ValueError(
                f"The parameters name the columns {absent}, which X lacks. It has {names[:50]}."
                + hint
            )
        for pattern in sorted(set().union(*as_crosses(self.cross_patterns))):
            if not matching(pattern, names):
                raise ValueError(
                    f"{pattern!r} of cross_patterns matches no column of X. It has {names[:50]}."
                )

    def _check_as_fitted(self, labels: list[Any]) -> None:
        if not hasattr(self, "n_features_in_"):
            return
        # scikit-learn only warns here, but under other names every feature would be a new one.
        is_named = any(isinstance(label, str) for label in labels)
        if is_named != hasattr(self, "feature_names_in_"):
            raise ValueError(
                "FieldHasher hashes column names, but only one of fit and transform was given "
                "them. Pass named columns to both, or to neither."
            )
        check_columns(self, labels, len(labels), reset=False)
        known = self._profile.names
        if known and not is_named and known != set(map(str, labels)):
            raise ValueError(
                f"FieldHasher hashes column names. Those of X are {labels[:20]}, but fit saw "
                f"{sorted(known)[:20]}. Give the columns the same names in both."
            )
