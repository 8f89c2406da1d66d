"""One raw column from pandas, polars, Arrow, NumPy or a list, converted only when it is asked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import compress
from numbers import Number
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_polars_series, is_pyarrow_chunked_array

from .._core.arrow import TextStream
from .spelling import are_mostly_amounts, seconds_of, warn_if_amounts
from .values import LISTS, as_builtin, factorize, key_of, number_of

SAMPLE_SIZE = 128
MOST_CELLS_TO_LIST = 1_000  # past it, polars and Arrow find the distinct ones faster

# What the dtype says. The cells of an "object" column may be anything. "other" is for the dtypes
# that no estimator reads, such as complex numbers and durations. A "time" is a date or timestamp.
Kind = Literal["number", "text", "category", "list", "time", "object", "other"]
_NUMPY_KINDS: dict[str, Kind] = {"m": "other", "M": "time", "c": "other", "V": "other"}
_NUMPY_KINDS |= dict.fromkeys("biuf", "number")


class Cells(NamedTuple):
    """The cells are `values[codes]`, where -1 is a missing one. Without codes they are `values`."""

    values: Any
    codes: np.ndarray | None = None


class Entries(NamedTuple):
    """The row `rows[j]` holds `values[codes[j]]`. A list cell gives its row several entries."""

    values: list[Any]
    codes: np.ndarray
    rows: np.ndarray
    has_lists: bool = False


class Buffers(NamedTuple):
    """A mask marks the missing values, so that integer ids never pass through floats.

    Floats may also hold NaN, and objects None.
    """

    values: np.ndarray | TextStream
    missing: np.ndarray | None = None


def unsupported(name: Any, fault: str) -> TypeError:
    return TypeError(
        f"Column {name!r} {fault}, which is not supported. Turn it into numbers or strings; for a "
        "time, columns such as the hour and the weekday, and for a duration, its seconds."
    )


class Column:
    """A list or a NumPy vector. The subclasses wrap the series of the frame libraries."""

    def __init__(self, name: Any, source: Any) -> None:
        self.name, self.source = name, source
        self.dtype: Any = getattr(source, "dtype", None)
        self._cells: Cells | None = None
        self._coded: tuple[Any, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def kind(self) -> Kind:
        return "object" if self.dtype is None else _NUMPY_KINDS.get(self.dtype.kind, "object")

    @property
    def is_categorical(self) -> bool:
        """Whether the dtype makes the values categories, even if they look like numbers."""
        return self.kind in ("text", "category")

    @property
    def listed_categories(self) -> Any:
        """The values that a pandas category or a polars Enum lists, whether or not they occur."""
        return ()

    def require(self, kinds: Collection[Kind]) -> "Column":
        if self.kind not in kinds:
            raise unsupported(self.name, f"has dtype {self.dtype}")
        return self

    def cell(self, row: int) -> Any:
        return self.source[row]

    def sample(self) -> list[Any]:
        """Some cells from all over the column, without converting the rest."""
        return _as_list(self._every(1 + len(self) // SAMPLE_SIZE))

    def _every(self, step: int) -> Any:
        return self.source[::step]

    def distinct(self) -> list[Any]:
        return self.entries(self.name).values

    def warn_if_amounts(self, cure: str) -> None:
        """For a column that is about to be taken as categories. A category dtype settles it."""
        if self.kind in ("text", "object") and are_mostly_amounts(self.sample()):
            warn_if_amounts(self.name, self.distinct(), cure)

    def buffers(self) -> Buffers:
        """The column for a kernel, which reads Arrow's text in place."""
        return Buffers(self.source)

    def _convert(self) -> Cells:
        return Cells(self.source)

    @property
    def cells(self) -> Cells:
        if self._cells is None:
            self._cells = self._convert()
        return self._cells

    @property
    def array(self) -> np.ndarray | None:
        """The column as a numeric array with NaN where missing, if its dtype allows that."""
        values, codes = self.cells
        is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        return values if is_numeric and codes is None else None

    def take(self, rows: np.ndarray) -> "Column":
        values, codes = self.cells
        if codes is not None:
            return _TakenColumn(self, Cells(values, codes[rows]))
        if isinstance(values, np.ndarray):
            return _TakenColumn(self, Cells(values[rows]))
        return _TakenColumn(self, Cells([values[row] for row in rows.tolist()]))

    def numbers(self) -> np.ndarray:
        """NaN where missing. Text that spells no number raises ValueError."""
        if (array := self.array) is not None:
            return array
        values, codes = self.factorize()
        return np.array([*map(number_of, values), np.nan])[codes]

    def seconds(self) -> np.ndarray:
        """Since 1970, and NaN where missing. A cell that is no time raises ValueError."""
        if self.kind == "time":
            return np.asarray(seconds_of(self.cells.values))
        values, codes = self.factorize()
        seconds = [np.nan if key_of(value) is None else seconds_of(value) for value in values]
        return np.array([*seconds, np.nan])[codes]

    def factorize(self) -> tuple[list[Any], np.ndarray]:
        """Some values, and for each row the position of its value among them, or -1."""
        values, codes = self.coded()
        return _as_list(values), codes

    def coded(self) -> tuple[Any, np.ndarray]:
        """As `factorize`, but values that are all integers stay an array of int64."""
        if self._coded is None:
            values, codes = self._factorize()
            dtype = getattr(values, "dtype", None)
            are_integers = isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype != np.uint64
            values = np.asarray(values, np.int64) if are_integers else _as_list(values)
            self._coded = values, _narrowed(codes, len(values))
        return self._coded

    def _factorize(self) -> tuple[Any, np.ndarray]:
        if (array := self.array) is not None:
            return np.unique(array, return_inverse=True)
        values, codes = self.cells
        if self.kind == "time":  # `tolist` would make integers of nanoseconds
            return np.unique(values.astype("M8[us]"), return_inverse=True)
        if codes is None:
            return factorize(_as_list(values), self.name)
        if len(values) > len(codes):  # a few rows of a large category dtype
            positions = np.where(codes < 0, -1, np.arange(len(codes)))
            return np.take(values, np.maximum(codes, 0)), positions
        return values, codes

    def occurring(self) -> Any:
        """The values of `coded` that some cell has."""
        values, codes = self.coded()
        occurs = np.zeros(len(values) + 1, bool)
        occurs[codes] = True
        return (
            list(compress(values, occurs.tolist())) if type(values) is list else values[occurs[:-1]]
        )

    def entries(self, name: Any) -> Entries:
        """As `factorize`, but a cell may be a list, and every value occurs.

        Errors call the column `name`.
        """
        if self.array is not None:
            distinct, positions = self._factorize()
            return Entries(distinct.tolist(), positions, np.arange(len(self)))
        values, codes = self.cells
        if codes is not None:
            rows = np.flatnonzero(codes >= 0)
            used, codes = np.unique(codes[rows], return_inverse=True)
            return Entries(_check_scalars(np.take(values, used).tolist(), name), codes, rows)
        values, rows = _as_list(values), np.arange(len(values))
        if has_lists := any(issubclass(kind, LISTS) for kind in set(map(type, values))):
            lists = [cell if isinstance(cell, LISTS) else [cell] for cell in values]
            rows = np.repeat(rows, [len(items) for items in lists])
            values = [item for items in lists for item in items]
        return Entries(*factorize(_check_scalars(values, name), name), rows, has_lists)


class _TakenColumn(Column):
    """Some rows of a column that has been converted."""

    def __init__(self, whole: Column, cells: Cells) -> None:
        super().__init__(whole.name, cells.values if cells.codes is None else cells.codes)
        self._cells, self._kind = cells, whole.kind

    @property
    def kind(self) -> Kind:
        return self._kind

    def sample(self) -> list[Any]:
        return self.distinct()[:SAMPLE_SIZE]


class PandasColumn(Column):
    @property
    def kind(self) -> Kind:
        dtype = self.dtype
        if isinstance(dtype, np.dtype) or dtype.kind in _NUMPY_KINDS:
            return super().kind
        if dtype.name.startswith(("category", "dictionary", "interval")):
            return "category"
        return "text" if dtype.type is str else "object"

    @property
    def listed_categories(self) -> Any:
        return getattr(self.dtype, "categories", ())

    def cell(self, row: int) -> Any:
        return self.source.iloc[row]

    def _every(self, step: int) -> Any:
        return np.asarray(self.source.array[::step], object)

    def buffers(self) -> Buffers:
        series, dtype = self.source, self.dtype
        if isinstance(dtype, np.dtype):
            return Buffers(series.to_numpy())
        if dtype.name == "category":
            codes = series.array.codes
            if len(dtype.categories) == 0:
                return Buffers(np.full(len(series), np.nan))
            values = dtype.categories.take(np.maximum(codes, 0)).to_series(index=series.index)
            return Buffers(pandas_column(self.name, values).buffers().values, codes < 0)
        if getattr(dtype, "storage", "").startswith("pyarrow"):
            return _arrow_column(self.name, series).buffers()
        missing = series.isna().to_numpy(bool)
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
            return Buffers(series.to_numpy(dtype.numpy_dtype, na_value=0), missing)
        return Buffers(series.to_numpy(object), missing)

    def _convert(self) -> Cells:
        series, dtype = self.source, self.dtype
        if isinstance(dtype, np.dtype):
            return Cells(series.to_numpy())
        if dtype.name == "category":
            return Cells(dtype.categories, series.array.codes)
        if dtype.kind == "M":  # with a time zone
            return Cells(series.dt.tz_convert(None).to_numpy())
        if dtype.kind in "biuf":
            numbers = series.to_numpy(np.float64, na_value=np.nan)
            if dtype.kind not in "iu" or not (np.abs(numbers) >= 2**53).any():
                return Cells(numbers)
        # Arrow sorts without the GIL, and leaves a vocabulary little to do.
        codes, values = series.factorize(
            sort=self.kind == "text" and len(series) > MOST_CELLS_TO_LIST
        )
        return Cells(values, _narrowed(codes, len(values)))


class NarwhalsColumn(Column):
    """A series of polars or Arrow."""

    @property
    def kind(self) -> Kind:
        dtype = self.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            return "number"
        if dtype == nw.String:
            return "text"
        if dtype in (nw.Categorical, nw.Enum):
            return "category"
        if dtype.is_temporal():
            return "time" if dtype in (nw.Date, nw.Datetime) else "other"
        return "list" if dtype.is_nested() else "object"

    @property
    def listed_categories(self) -> Any:
        return self.dtype.categories if isinstance(self.dtype, nw.Enum) else ()

    def cell(self, row: int) -> Any:
        return self.source[int(row) : int(row) + 1].to_list()[0]  # no Series for a list

    def _every(self, step: int) -> Any:
        if self.source.implementation.is_pyarrow():  # which cannot take rows of every type
            native = self.source.to_native()
            return [native[row].as_py() for row in range(0, len(self), step)]
        return self.source.gather_every(step).to_list()

    def distinct(self) -> list[Any]:
        is_quick = self.dtype == nw.String and self.source.implementation.is_polars()
        return self.source.unique().to_list() if is_quick else super().distinct()

    def _is_numpy_integer(self) -> bool:
        return self.dtype.is_integer() and self.dtype not in (nw.Int128, nw.UInt128)

    def buffers(self) -> Buffers:
        series, dtype = self.source, self.dtype
        if dtype == nw.String:
            return Buffers(TextStream(series.to_native()))
        if dtype.is_float():
            return Buffers(series.to_numpy())
        if dtype == nw.Boolean or self._is_numpy_integer():
            series = series.cast(nw.UInt8) if dtype == nw.Boolean else series
            return Buffers(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
        if dtype not in (nw.Categorical, nw.Enum):
            return Buffers(np.fromiter(series.to_list(), object, len(series)))
        return NarwhalsColumn(self.name, self._plain()).buffers()

    def _convert(self) -> Cells:
        series = self.source
        if self.dtype.is_float() or self.kind == "time":
            return Cells(series.to_numpy())
        if self.is_categorical and len(series) > MOST_CELLS_TO_LIST:
            plain = self._plain()
            if plain.dtype == nw.String and plain.null_count() < len(plain):
                return _coded(plain)
        is_whole = self._is_numpy_integer() or self.dtype == nw.Boolean
        return Cells(
            series.to_numpy() if is_whole and not series.null_count() else series.to_list()
        )

    def _plain(self) -> Any:
        """The series without its dictionary, which in Arrow may hold any type."""
        series, native = self.source, self.source.to_native()
        if self.kind == "category" and series.implementation.is_pyarrow():
            return nw.from_native(native.cast(native.type.value_type), series_only=True)
        return series.cast(nw.String)


def _coded(texts: Any) -> Cells:
    """Only the distinct texts of a series become Python objects."""
    values = texts.drop_nulls().unique(maintain_order=True).to_list()
    codes = texts.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32)
    return Cells(np.array(values, object), _narrowed(codes.fill_null(-1).to_numpy(), len(values)))


def _narrowed(codes: np.ndarray, n_values: int) -> np.ndarray:
    return codes.astype(np.min_scalar_type(-1 - n_values), copy=False)


class ArrowColumn(NarwhalsColumn):
    """It calls `wrap` for its series only on demand: that takes longer than hashing a batch."""

    def __init__(self, name: Any, native: Any, wrap: Callable[[Any], Any]) -> None:
        self.name, self._native, self._wrap = name, native, wrap
        self._cells = self._coded = None

    @cached_property
    def source(self) -> Any:
        return self._wrap(self.name)

    @cached_property
    def dtype(self) -> Any:
        return self.source.dtype

    def buffers(self) -> Buffers:
        native, types = self._native, nw.dependencies.get_pyarrow().types
        if types.is_string(kind := native.type) or types.is_large_string(kind):
            return Buffers(TextStream(native))
        if types.is_float64(kind) or (types.is_integer(kind) and not native.null_count):
            return Buffers(native.to_numpy())
        return super().buffers()


def _arrow_column(name: Any, series: Any) -> Column:
    pyarrow = nw.dependencies.get_pyarrow()
    arrow = pyarrow.array(series.array)
    if not isinstance(arrow, pyarrow.ChunkedArray):
        arrow = pyarrow.chunked_array([arrow])
    return ArrowColumn(name, arrow, lambda _: nw.from_native(arrow, series_only=True))


def pandas_column(name: Any, series: Any) -> Column:
    """pandas can hold any Arrow type, but computes only with the common ones."""
    column = PandasColumn(name, series)
    if not hasattr(column.dtype, "pyarrow_dtype") or column.dtype.kind in "biuf":
        return column
    is_text = str(column.dtype.pyarrow_dtype) in ("string", "large_string")
    is_coded = column.dtype.name.startswith("dictionary") and "view" not in column.dtype.name
    return column if is_text or is_coded else _arrow_column(name, series)


def unwrapped(values: Any) -> Any:
    """What a narwhals frame or series wraps, or a masked array with gaps for its masked cells."""
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return values.data
        if values.dtype.kind in "fM":
            return values.filled(np.nan if values.dtype.kind == "f" else np.datetime64("NaT"))
        return np.where(values.mask, np.array(None), values.data.astype(object))
    return values.to_native() if hasattr(type(values), "to_native") else values


def read_column(values: Any, name: str) -> Column:
    """A list, an array or a series that is given outside of any table."""
    values = unwrapped(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return Column(name, values)
    pandas = get_pandas()
    if pandas and isinstance(values, pandas.Series | pandas.CategoricalIndex | pandas.Categorical):
        return pandas_column(name, pandas.Series(values))
    if is_polars_series(values) or is_pyarrow_chunked_array(values):
        return NarwhalsColumn(name, nw.from_native(values, series_only=True))
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise TypeError(f"{name} must be a list. For one value, pass [{values!r:.80}].")
    return Column(name, values.to_pylist() if hasattr(values, "to_pylist") else list(values))


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()


def _check_scalars(values: Sequence[Any], name: Any) -> Any:
    for kind, value in dict(zip(map(type, values), values, strict=True)).items():
        is_plain = isinstance(as_builtin(value), str | bytes | Number)
        if not (is_plain or key_of(value) is None):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each argument must be a string, a "
                "number or a flat list of these. Turn a time into columns such as the weekday."
            )
    return values
