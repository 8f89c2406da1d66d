import os
import pickle
import threading

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_recsys import GBDT, FFMClassifier, FieldHasher, FTRLClassifier, fit_stream
from sklearn_recsys.datasets import make_clicks

LOG, CLICKED = make_clicks(600, as_frame=True, random_state=0)
FULL = LOG.assign(clicked=CLICKED, weight=1 + np.arange(600) % 3, shift=np.arange(600) % 5 / 9)
CHUNKS = [FULL[start : start + 100] for start in range(0, 600, 100)]
NAMES = {"target": "clicked", "sample_weight": "weight", "offset": "shift"}
CLASSES = {"classes": [0, 1]}


def new_model(final=None, **parameters):
    return make_pipeline(FieldHasher(n_features=2**12, **parameters), final or FTRLClassifier())


def looped(model, chunks):
    hasher, final = clone(model)
    hasher.fit(chunks[0][LOG.columns])
    for chunk in chunks:
        X = hasher.transform(chunk[LOG.columns])
        final.partial_fit(X, chunk["clicked"], [0, 1], chunk["weight"], offset=chunk["shift"])
    return final.decision_function(hasher.transform(LOG))


def as_tuple(chunk):
    return chunk[[*LOG.columns, "shift"]], chunk["clicked"], chunk["weight"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda chunk: chunk,
        pl.from_pandas,
        lambda chunk: pa.RecordBatch.from_pandas(chunk, preserve_index=False),
        lambda chunk: chunk.to_dict("records"),
        as_tuple,
    ],
)
def test_gives_the_bits_of_the_loop(convert):
    names = {"sample_weight": 2, "offset": "shift"} if convert is as_tuple else NAMES
    model = new_model()
    assert fit_stream(model, map(convert, [FULL[:0], *CHUNKS]), **names, **CLASSES) is model
    assert_array_equal(model.decision_function(LOG), looped(model, CHUNKS))


def test_fields_and_quantile_bins_reach_the_model():
    model = new_model(FFMClassifier(random_state=0), n_bins=4)
    fit_stream(model, CHUNKS, **NAMES, **CLASSES, read_ahead=0)
    assert_array_equal(model.decision_function(LOG), looped(model, CHUNKS))


def test_steps_learn_in_turn_from_a_reader_that_reuses_its_arrays():
    def batches():
        rng, X, y = np.random.default_rng(0), np.empty((20, 3)), np.empty(20)
        for _ in range(8):
            X[:] = rng.normal(size=X.shape)
            y[:] = X.sum(axis=1)
            yield X, y

    model = make_pipeline(StandardScaler(), SGDRegressor(random_state=0))
    scaler, final = clone(model)
    for X, y in batches():
        final.partial_fit(scaler.partial_fit(X).transform(X), y)
    assert_array_equal(fit_stream(model, batches())[-1].coef_, final.coef_)


def test_reads_a_bounded_way_ahead_on_another_thread_and_stops_it():
    threads, leads = [], []

    class Watched(FTRLClassifier):
        def partial_fit(self, X, y, **arguments):
            leads.append(len(threads) - len(leads) - 1)
            if len(leads) == 10:
                raise KeyboardInterrupt
            return super().partial_fit(X, y, **arguments)

    def endless():
        while True:
            threads.append(threading.current_thread())
            yield np.eye(2), [0, 1]

    with pytest.raises(KeyboardInterrupt):
        fit_stream(Watched(), endless(), **CLASSES)
    assert max(leads) <= 2
    assert not threads[0].is_alive()


def failing(n_good, error):
    yield from CHUNKS[:n_good]
    raise error


@pytest.mark.parametrize(
    ("batches", "error"),
    [
        (lambda: failing(3, pa.ArrowInvalid("bad row")), pa.ArrowInvalid),
        (lambda: failing(3, OSError(5, "bad disk")), OSError),
        (lambda: [*CHUNKS[:3], CHUNKS[3].assign(clicked=7), CHUNKS[4]], ValueError),
        (lambda: [*CHUNKS[:3], CHUNKS[3].assign(site=1j)], TypeError),
    ],
)
def test_an_error_names_its_batch_and_keeps_the_earlier_ones(batches, error):
    model = new_model()
    with pytest.raises(error, match="Batch 4"):
        fit_stream(model, batches(), **NAMES, **CLASSES)
    assert_array_equal(model.decision_function(LOG), looped(model, CHUNKS[:3]))


def test_a_run_that_dies_in_a_write_resumes_to_the_same_bits(tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "run", "checkpoint_seconds": 0, **NAMES, **CLASSES}
    writes = iter(range(4))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: 1 / (3 - next(writes)))
        with pytest.raises(ZeroDivisionError):
            fit_stream(new_model(n_bins=4), CHUNKS, **options)
    assert pickle.loads(options["checkpoint"].read_bytes())["n_rows"] == 200
    for _ in range(2):  # the second finds nothing left to learn
        model = fit_stream(new_model(n_bins=4), CHUNKS, **options)
        assert_array_equal(model.decision_function(LOG), looped(model, CHUNKS))
    assert os.listdir(tmp_path) == ["run"]
    for model, chunks, message in [
        (new_model(n_bins=5), CHUNKS, "n_bins of step 0 was 4"),
        (new_model(n_bins=4), CHUNKS[::-1], "does not begin with"),
        (new_model(n_bins=4), CHUNKS[:2], "does not begin with"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_stream(model, chunks, **options)
        assert not hasattr(model[-1], "classes_")
    options["checkpoint"].write_text("some other file")
    with pytest.raises(ValueError, match="no checkpoint"):
        fit_stream(new_model(), CHUNKS, **options)


def test_progress_shows_the_rows_and_the_loss(capsys):
    fit_stream(new_model(), CHUNKS, **NAMES, **CLASSES)
    assert capsys.readouterr().err == ""
    fit_stream(new_model(), CHUNKS, **NAMES, **CLASSES, verbose=True)
    shown = capsys.readouterr().err
    assert f"[{'=' * 20}] 600 rows" in shown
    assert "recent loss 0." in shown


@pytest.mark.parametrize(
    ("model", "batches", "options", "message"),
    [
        (GBDT(), CHUNKS, NAMES, "no partial_fit"),
        (make_pipeline(OneHotEncoder(), FTRLClassifier()), CHUNKS, NAMES, "on a sample"),
        (new_model(), FULL, NAMES, r"Pass \[frame\]"),
        (new_model(), CHUNKS, {}, "name its column"),
        (new_model(), CHUNKS, {"target": "click"}, r"lacks the columns \['click'\]"),
        (new_model(), [as_tuple(FULL)], {}, "sample_weight=2"),
        (new_model(), [], {}, "no rows"),
    ],
)
def test_misuse_is_named(model, batches, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_stream(model, batches, **options, **CLASSES)


def test_an_arrow_reader_has_a_thread_of_its_own_that_ends_with_the_fit():
    table, threads = pa.Table.from_pandas(FULL, preserve_index=False), set()

    def reader(n_rounds):
        def batches():
            for batch in table.to_batches(100) * n_rounds:
                threads.add(threading.current_thread())
                yield batch

        return pa.RecordBatchReader.from_batches(table.schema, batches())

    model = fit_stream(new_model(), reader(1), **NAMES, **CLASSES)
    assert_array_equal(model.decision_function(LOG), looped(model, CHUNKS))
    with pytest.raises(ValueError, match=r"Batch 1: .*not among the classes"):
        fit_stream(new_model(), reader(100), **NAMES, classes=[1, 2])
    assert len(threads) == 2
    assert not any(thread.is_alive() for thread in threads)
