"""Save each case that has no file yet. In tests/, run `python -m storage.save`.

A file stands for the release that wrote it, so none is ever replaced.
"""

import pickle
from pathlib import Path

from storage.cases import CASES, go_on, outputs, streams

SAVED = Path(__file__).parent / "saved"
PROTOCOL = 4  # under 5, NumPy 2 writes arrays that NumPy 1 cannot read


def record(case):
    """Builtins, NumPy arrays and our estimators, and nothing else."""
    steps, rows = case.fitted(), case.rows(1)
    saved = {
        "steps": pickle.dumps(steps, PROTOCOL),
        "rows": tuple(rows),
        "fit_arguments": case.fit_arguments,
        "outputs": outputs(steps, rows),
    }
    if streams(steps[-1]):
        go_on(steps, rows, case.fit_arguments)
        saved["after_partial_fit"] = outputs(steps, rows)
    return saved


if __name__ == "__main__":
    for name, case in CASES.items():
        if not (path := SAVED / f"{name}.pkl").exists():
            path.write_bytes(pickle.dumps(record(case), PROTOCOL))
            print("saved", path)
