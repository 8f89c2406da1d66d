"""Through joblib and skops into a new process, and what the file then holds."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_equal
from sklearn.pipeline import make_pipeline
from storage.cases import CASES, case, go_on, numbers, outputs

import sklearn_recsys as sr

from support import ALL, NUMERIC, run_python, seeded, snapshot

EVERY_CASE = CASES | {f"{type(m).__name__}{i}": case(numbers, m) for i, m in enumerate(ALL)}
RESUME = """
import joblib, skops.io
from storage.cases import go_on, outputs
from support import snapshot

def resume(stored, rows, fit_arguments):
    before = outputs(stored, rows)
    steps = stored if type(stored) is list else [step for _, step in stored.steps]
    go_on(steps, rows, fit_arguments)
    return before, [snapshot(step) for step in steps]

jobs, trusted = joblib.load("jobs")
loaded = {
    "joblib": joblib.load("models"),
    "mapped": joblib.load("models", mmap_mode="r"),
    "skops": skops.io.load("models.skops", trusted=trusted),
}
results = {}
for way, models in loaded.items():
    for name, job in jobs.items():
        results[way, name] = [resume(stored, *job) for stored in models[name]]
joblib.dump(results, "results")
"""


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """One process for all, because starting it takes longer than the rest."""
    folder = tmp_path_factory.mktemp("stored")
    models = {name: [c.fitted(), make_pipeline(*c.fitted())] for name, c in EVERY_CASE.items()}
    jobs = {name: (c.rows(1), c.fit_arguments) for name, c in EVERY_CASE.items()}
    trusted = [f"sklearn_recsys.{name}" for name in sr.__all__]
    joblib.dump((jobs, trusted), folder / "jobs")
    joblib.dump(models, folder / "models")
    skops.io.dump(models, folder / "models.skops")
    tests = Path(__file__).parents[1]
    run_python("import sys; sys.path.append(sys.argv[1])" + RESUME, tests, cwd=folder)
    return joblib.load(folder / "results")


@pytest.mark.parametrize("name", EVERY_CASE)
def test_a_new_process_predicts_the_same_and_trains_on_exactly(resumed, name):
    steps, rows = EVERY_CASE[name].fitted(), EVERY_CASE[name].rows(1)
    alone, chained = outputs(steps, rows), outputs(make_pipeline(*steps), rows)
    go_on(steps, rows, EVERY_CASE[name].fit_arguments)
    states = [snapshot(step) for step in steps]
    for way in ("joblib", "mapped", "skops"):
        assert_equal(resumed[way, name], [(alone, states), (chained, states)], err_msg=way)


@pytest.mark.parametrize("model", NUMERIC, ids=repr)
def test_a_file_grows_with_the_features_seen_and_not_with_the_width(model):
    def size(n_features, n_users):
        X = sr.FieldHasher(n_features=n_features).transform(
            [{"user": f"u{i}"} for i in range(n_users)]
        )
        fitted = seeded(model).set_params(max_iter=2, early_stopping=False)
        return len(pickle.dumps(fitted.fit(X, np.arange(n_users) % 2)))

    small = size(2**14, 50)
    assert abs(size(2**20, 50) - small) < 0.03 * small
    assert small + 450 * 8 < size(2**20, 500) < 10 * small
