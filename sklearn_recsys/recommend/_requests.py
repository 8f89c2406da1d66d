"""The forms in which a request may give its users and its lists of items."""

from collections.abc import Collection
from typing import Any

from .._data.column import Column
from .._data.table import is_records
from ._interactions import as_column, as_table, by_name


def _is_table(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return is_records(X) or (len(X) > 0 and isinstance(X[0], list | tuple))
    return len(getattr(X, "shape", ())) == 2


def is_list(ids: Any) -> bool:
    """A dict or a frame is none: a loop over it would not give the ids that it holds."""
    if isinstance(ids, str | bytes | dict) or hasattr(ids, "columns"):
        return False
    return isinstance(ids, Collection) and getattr(ids, "ndim", 1) > 0


def is_nested(lists: Any) -> bool:
    """Whether it holds a list of ids for each query."""
    return is_list(lists) and is_list(next(iter(lists), None))


def query_columns(users: Any, names: list[Any], user: Any, item: Any) -> dict[Any, Column]:
    """The users and any context, by the `names` of X, from a list of ids or a table."""
    if not _is_table(users):
        return {user: as_column(users, "users")}
    table = as_table(users)
    given = table.names
    if given == list(range(len(names) - 1)):
        given = [name for name in names if name != item]
    elif given == list(range(len(names))):
        given = names
    columns = by_name(given, table.columns, "users")
    columns.pop(item, None)
    if user not in columns:
        raise ValueError(f"users is a table without the column {user!r}. Add it.")
    return columns
