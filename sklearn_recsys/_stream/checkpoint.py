"""A file from which a killed run resumes."""

import os
import pickle
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import joblib

from .._base.pipelines import steps_of
from .batches import Batch

_CURE = "To start afresh, delete it or choose another path."
_FREE = "n_jobs", "verbose"  # they change no result
_KEYS = {"model", "arguments", "n_batches", "n_rows", "digest"}


def _settings(model: Any, arguments: dict[str, Any]) -> dict[str, str]:
    """All that decides the result, as text that is the same in every process."""
    steps = steps_of(model)
    settings = {"the steps": [type(step).__name__ for step in steps], **arguments}
    for position, step in enumerate(steps):
        for name, value in step.get_params(deep=False).items():
            if name not in _FREE:
                settings[f"{name} of step {position}"] = value
    return {name: re.sub(r" at 0x\w+", "", repr(value)) for name, value in settings.items()}


class Checkpoint:
    """The model, how many batches it has learned, and a digest of their labels."""

    def __init__(self, path: Any, seconds: float, model: Any, arguments: dict[str, Any]) -> None:
        self.path, self.seconds, self.model, self.arguments = Path(path), seconds, model, arguments
        self.n_batches, self.n_rows, self.digest = 0, 0, ""
        self.saved_at = time.monotonic()

    def resume(self, batches: Iterator[Batch]) -> None:
        """Pass over the batches that the file has learned, and then take its model's state."""
        if not self.path.exists():
            self.save()  # so that a path or a model that cannot be written fails at once
            return
        saved = self._load()
        if saved["n_batches"] == 0:  # a run that failed at its start binds no other
            return
        then = _settings(saved["model"], saved["arguments"])
        now = _settings(self.model, self.arguments)
        for name in now:
            if then.get(name) != now[name]:
                raise ValueError(
                    f"The checkpoint {self.path} is of another run: {name} was {then.get(name)}, "
                    f"and is now {now[name]}. {_CURE}"
                )
        for batch in islice(batches, saved["n_batches"]):
            self._count(batch)
        if self.digest != saved["digest"]:
            raise ValueError(
                f"The checkpoint {self.path} has learned {saved['n_rows']:,} rows in "
                f"{saved['n_batches']:,} batches, and this stream does not begin with those. To "
                f"resume, pass the same batches from their start. {_CURE}"
            )
        for step, stored in zip(steps_of(self.model), steps_of(saved["model"]), strict=True):
            vars(step).update({k: v for k, v in vars(stored).items() if k not in _FREE})

    def record(self, batch: Batch) -> None:
        self._count(batch)
        if time.monotonic() - self.saved_at >= self.seconds:
            self.save()

    def save(self) -> None:
        """The file is replaced only by one that is wholly on the disk."""
        draft = self.path.with_name(self.path.name + ".partial")
        try:
            with draft.open("wb") as file:
                pickle.dump({key: getattr(self, key) for key in sorted(_KEYS)}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        self.saved_at = time.monotonic()

    def _count(self, batch: Batch) -> None:
        self.n_batches, self.n_rows = self.n_batches + 1, self.n_rows + len(batch.y)
        self.digest = joblib.hash((self.digest, batch.y))

    def _load(self) -> dict[str, Any]:
        fault = f"{self.path} is damaged, or is no checkpoint of fit_stream. {_CURE}"
        with self.path.open("rb") as file:
            try:
                saved = pickle.load(file)
            except (pickle.UnpicklingError, EOFError) as error:
                raise ValueError(fault) from error
        if not (isinstance(saved, dict) and saved.keys() >= _KEYS):
            raise ValueError(fault)
        return saved
