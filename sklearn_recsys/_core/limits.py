"""The sizes past which the kernels' 32-bit indices would wrap."""

MAX_FEATURES = MAX_ROWS = 2**31 - 1


def check_width(n_columns: int) -> None:
    if n_columns > MAX_FEATURES:
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit is {MAX_FEATURES:,}. "
            "Hash the features into fewer columns, for example with FieldHasher."
        )


def check_height(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {MAX_ROWS:,}. Take a sample.")
