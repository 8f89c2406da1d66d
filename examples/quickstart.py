"""
Stream a raw click log through FTRL
===================================

Run it on your own comma-, semicolon- or tab-separated log, or without a file on a synthetic one::

    python examples/quickstart.py [clicks.tsv.gz] [--label COLUMN]

The label is 0 or 1. Without ``--label`` it is the column named click, clicked or label, or the
first column of a file that has no header, as in Criteo's logs.
"""

import argparse
import warnings
from collections import deque
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_recsys import FieldHasher, FTRLClassifier, fit_stream
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.inspection import strongest_features

Chunks = Iterator[tuple[pd.DataFrame, np.ndarray]]
CHUNK_SIZE = 2000
LABELS = {"0": 0, "1": 1, "-1": 0, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
FORMATTED_NUMBER = r"\W?\d[\d ]*[.,][\d., ]*\d ?\D{0,4}"  # 1,5 or 1,234.50 or 2.5 kg


def synthetic_chunks() -> Chunks:
    log, clicked = make_clicks(200_000, as_frame=True, random_state=0)
    for start in range(0, len(log), CHUNK_SIZE):
        yield log[start : start + CHUNK_SIZE], clicked[start : start + CHUNK_SIZE]


def tidy(chunk: pd.DataFrame, label: str) -> pd.DataFrame:
    """Drop empty rows and stray spaces, and point out numbers that were read as text."""
    chunk = chunk.dropna(how="all")
    for name in chunk.select_dtypes("string"):
        chunk[name] = chunk[name].str.strip()
        if name != label and chunk[name].str.fullmatch(FORMATTED_NUMBER).any():
            warnings.warn(
                f"Column {name!r} has text or separators among its numbers, so its values count "
                "as ids. If they are amounts, write them all like 1234.5.",
                stacklevel=1,
            )
    return chunk


def file_chunks(path: str, label: str | None, encoding: str) -> Chunks:
    def first_row(separator: str) -> list[str]:
        row = pd.read_csv(
            path, sep=separator, encoding=encoding, header=None, nrows=1, dtype=str, na_filter=False
        )
        return row.iloc[0].str.strip().tolist()

    separator = max("\t,;", key=lambda separator: len(first_row(separator)))
    names = first_row(separator)
    has_header = names[0].lower() not in LABELS
    names = [name.lower() for name in names]
    if not has_header:
        names, label = [str(i) for i in range(len(names))], label or "0"
    wanted = [label.lower()] if label else ["click", "clicked", "label"]
    found = [name for name in names if name in wanted]
    if len(found) != 1:
        raise ValueError(
            f"the first line must name one of {wanted}, not {names}; delete any lines above "
            "the header, or try --label"
        )
    with pd.read_csv(
        path,
        sep=separator,
        encoding=encoding,
        names=names,
        header=0 if has_header else None,
        dtype={found[0]: "string"},
        dtype_backend="numpy_nullable",  # ids beside gaps stay integers
        skipinitialspace=True,
        chunksize=CHUNK_SIZE,
    ) as reader:
        for chunk in (tidy(rows, found[0]) for rows in reader):
            text = chunk.pop(found[0])
            clicked = text.str.lower().map(LABELS)
            if clicked.isna().any():
                row = clicked.isna().idxmax()
                raise ValueError(f"the label of row {row + 1} is {text[row]!r}, not 0 or 1")
            if len(chunk):
                yield chunk, clicked.to_numpy(int)


def train(chunks: Chunks) -> None:
    latest: deque[tuple[pd.DataFrame, np.ndarray]] = deque()
    n_rows = 0

    def all_but_the_latest() -> Chunks:
        """Hold back the last fifth of the log, up to 100,000 rows, to judge the model by."""
        nonlocal n_rows
        pieces = (
            (frame[start : start + 500], clicked[start : start + 500])
            for frame, clicked in chunks
            for start in range(0, len(frame), 500)
        )
        for number, piece in enumerate(pieces):
            latest.append(piece)
            n_rows += len(piece[0])
            if len(latest) > min(1 + number // 5, 200):
                yield latest.popleft()
        if n_rows <= 500:
            raise ValueError("the log needs more than 500 rows")

    model = make_pipeline(FieldHasher(), FTRLClassifier(l1=1.0))
    fit_stream(model, all_but_the_latest(), classes=[0, 1], verbose=True)

    frames, labels = zip(*latest, strict=True)
    y = np.concatenate(labels)
    if np.ptp(y) == 0:
        raise ValueError("the last fifth of the log needs both clicks and non-clicks")
    p = np.concatenate([model.predict_proba(frame)[:, 1] for frame in frames])
    print(f"rows      {n_rows:,}, of which the last {len(y):,} were held back and scored")
    print(f"log loss  {log_loss(y, p):.4f} (base rate: {log_loss(y, 0 * p + y.mean()):.4f})")
    print(f"AUC       {roc_auc_score(y, p):.4f}")
    print(f"clicks    {p.mean():.2%} predicted, {y.mean():.2%} observed")
    print(f"weights   {np.count_nonzero(model[-1].coef_):,} are not zero, and the largest are")
    for name, weight in strongest_features(model, pd.concat(frames), k=5):
        print(f"{weight:+14.2f}  {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Stream a raw click log through FTRL.")
    parser.add_argument("path", nargs="?", help="a CSV or TSV file, compressed or not")
    parser.add_argument("--label", help="the column that holds 0 or 1")
    parser.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    arguments = parser.parse_args()
    if arguments.path is None:
        print("No file given, so this is a synthetic click log.")
        train(synthetic_chunks())
    else:
        try:
            train(file_chunks(arguments.path, arguments.label, arguments.encoding))
        except UnicodeError:
            cure = "save it as UTF-8, or try --encoding cp1252 or --encoding utf-16"
            parser.exit(1, f"Cannot use {arguments.path}: it is not {arguments.encoding}; {cure}\n")
        except (OSError, ValueError) as error:
            parser.exit(1, f"Cannot use {arguments.path}: {error}\n")
