"""Save each case that has no file yet. In tests/, run `python -m storage.save`.

A file stands for the release that wrote it, so none is ever replaced.
"""

import inspect
import pickle
from pathlib import Path

from sklearn.metrics import make_scorer
from storage.cases import CASES, SCORERS, Rows, go_on, outputs, streams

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
    if streams(steps[-1]) and not case.is_compact:
        go_on(steps, rows, case.fit_arguments)
        saved["after_partial_fit"] = outputs(steps, rows)
    return saved


def opened(path):
    saved = pickle.loads(path.read_bytes())
    return saved, pickle.loads(saved["steps"]), Rows(*saved["rows"])


def score(scorer, case_name):
    _, (model,), rows = opened(SAVED / f"{case_name}.pkl")
    if inspect.isfunction(scorer):
        scorer = make_scorer(scorer, response_method="predict_proba")
    return float(scorer(model, rows.table, rows.y))


def record_scorer(case):
    case_name, make = case
    return {
        "scorer": pickle.dumps(make(), PROTOCOL),
        "case": case_name,
        "score": score(make(), case_name),
    }


def save_missing(folder, cases, make_record):
    folder.mkdir(exist_ok=True)
    for name, case in cases.items():
        if not (path := folder / f"{name}.pkl").exists():
            path.write_bytes(pickle.dumps(make_record(case), PROTOCOL))
            print("saved", path)


if __name__ == "__main__":
    save_missing(SAVED, CASES, record)
    save_missing(SAVED / "scorers", SCORERS, record_scorer)
