"""`Booster.fit`, from the client's side."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from .._base.callbacks import Reporter
from .._base.supervised import Data
from ..boosting._booster import Booster
from ..boosting._groups import FEW_CATEGORIES
from ..boosting._plan import Plan, holds_out, most_crosses
from ..boosting._training import Training
from ..tree._forest import Tree
from ._census import Census
from ._crew import Crew, WorkerLostError
from ._layout import Surveyor
from ._leader import Leader
from ._partitions import Partitions, shared
from ._schema import learn_schema
from ._shard import Setup, Shard, bin_partition

MAX_BINS = 4096
MAX_LEAVES = 2**20
MOST_ROWS_TO_PLAN_FOR = 10**7
MOST_LOSSES_IN_A_ROW = 3  # of a worker, without a finished round in between


def fit_booster(
    booster: Booster,
    client: Client,
    partitions: Partitions,
    validation: Partitions | None,
    reporter: Reporter,
) -> None:
    _refuse_options(booster)
    resumed = booster._resume_or_forget()
    if resumed and (resumed.statistics.tables or resumed.statistics.hidden):
        raise ValueError(
            "warm_start cannot be distributed for a model that has target statistics. Fit anew, "
            "with target_statistics=False."
        )
    schema, counts = learn_schema(booster, client, partitions)
    census = Census.of(booster, partitions, counts)
    booster._model = replace(resumed, schema=schema) if resumed else booster._new_model(schema)
    if not resumed:
        _refuse_statistics(booster, census.n_rows)
    held = census.of_validation(booster, client, validation) if validation else None
    stored = [count.n_stored for count in counts if count and count.n_stored is not None]
    if 0 < len(stored) < sum(map(bool, counts)):
        raise ValueError("Some partitions of X are sparse and some are not. Make them all alike.")
    n_stored = sum(stored) if stored else None
    job = Job(booster, client, census, held, n_stored)
    splits = not held and holds_out(booster.early_stopping, census.n_rows, booster._finds_rounds)
    plan = booster._plan(job.stand_in(), bool(splits or held))
    Training(booster, partial(RemoteStage, job), reporter).run(plan, splits)


def _refuse_options(booster: Booster) -> None:
    if callable(booster.loss):
        raise ValueError(
            "loss=<a function> cannot be distributed, because it expects all rows at once. Name "
            "a built-in loss."
        )
    if booster.max_bins is None or booster.max_bins > MAX_BINS:
        raise ValueError(
            f"max_bins={booster.max_bins} cannot be distributed, because its bins are placed on "
            f"all rows at once. Use at most {MAX_BINS}; up to 255 is fastest."
        )


def _refuse_statistics(booster: Booster, n_rows: int) -> None:
    """Unless a local fit would have none either."""
    sizes = booster._model.schema.sizes
    if not (sizes and booster.target_statistics):
        return
    if max(sizes.values()) > FEW_CATEGORIES or most_crosses(booster.max_crosses, n_rows, 1):
        raise ValueError(
            "target_statistics=True cannot be distributed, and X has categorical columns that it "
            "would apply to, alone or in crosses (max_crosses). Set target_statistics=False: the "
            "trees then split categories into sets."
        )


@dataclass
class Job:
    """`held` is the census of X_val. `n_stored` is given for a sparse X."""

    booster: Booster
    client: Client
    census: Census
    held: Census | None
    n_stored: int | None

    def stand_in(self) -> Data:
        """Rows that take no memory, with the size, weight and mean that a plan goes by."""
        census = self.census
        n_rows = min(census.n_rows, MOST_ROWS_TO_PLAN_FOR)
        return Data(
            np.broadcast_to(0.0, (n_rows, self.booster.n_features_in_)),
            np.broadcast_to(census.mean, n_rows),
            np.broadcast_to(census.totals.sum() / n_rows, n_rows),
        )

    def reader(self, trees: list[Tree]) -> Any:
        """A copy of the booster, with which the workers check, encode and score partitions."""
        reader = self.census.reader(self.booster)
        model = self.booster._model
        baseline = model.baseline if trees else np.zeros(model.objective.n_outputs)
        reader._model = replace(model, baseline=baseline).with_trees(trees)
        return shared(reader)


class RemoteStage:
    """Rounds on a crew. When a worker is lost, a new crew starts from the data and `trees`."""

    def __init__(self, job: Job, plan: Plan, splits: bool) -> None:
        booster, census = job.booster, job.census
        shares = census.shares(booster.validation_fraction if splits else 0, booster._model.seed)
        model, n_rows = booster._model, sum(share.n_training for share in shares)
        recipe = booster._recipe(plan)
        if recipe.method.rules.shape_for(n_rows)[1] > MAX_LEAVES:
            raise ValueError(
                f"max_depth and max_leaf_nodes allow more than {MAX_LEAVES:,} leaves a tree, "
                "which cannot be distributed. Lower one of them."
            )
        width, n_stored = booster.n_features_in_, job.n_stored
        layout = Surveyor(
            job.client,
            census.partitions,
            job.reader([]),
            int(booster.max_bins or 0),
            width,
            model.schema.sizes,
            n_stored is not None,
            width if n_stored is None else n_stored / census.n_rows,
        ).layout(shares)
        self.setup = Setup(layout, model.objective, recipe, n_rows, booster.n_jobs)
        self.job, self.shares, self.method, self.n_rows = job, shares, recipe.method, n_rows
        self.trees, self.crew = model.trees(), Crew(job.client)
        self._is_hired = False

    def begin(self) -> list[float]:
        """Return the losses before any new round."""
        return self._lead("losses", [])

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        trees, losses = self._lead("grow", index)
        self.trees.extend(trees)
        return trees, losses

    def close(self) -> None:
        self.crew.dismiss()

    def _lead(self, name: str, *args: Any) -> Any:
        for _ in range(MOST_LOSSES_IN_A_ROW):
            try:
                if not self._is_hired:
                    self._hire()
                return self.crew.lead(name, *args)
            except WorkerLostError as error:
                self.crew.dismiss()
                self._is_hired, cause = False, str(error)
        raise RuntimeError(
            f"Workers keep dying, most likely for lack of memory. {cause} Add workers, or raise "
            "their memory limit."
        )

    def _hire(self) -> None:
        job, booster = self.job, self.job.booster
        reader, layout = job.reader(self.trees), shared(self.setup.layout)
        sources = [(job.census.partitions, self.shares)]
        if job.held:
            sources.append((job.held.partitions, job.held.all_held()))
        pieces, sizes, first_row = [], [], 0
        for partitions, shares in sources:
            for index, share in enumerate(shares):
                pieces.append(
                    partitions.task(index, bin_partition, reader, share, layout, first_row)
                )
                sizes.append(share.n_training)
                first_row += share.n_training
        self.crew.hire(pieces, sizes, partial(Shard, self.setup), Leader)
        model = booster._model
        if not self.trees:
            model.baseline = booster._baseline(model.objective, *self.crew.lead("summary"))
        self.crew.lead("begin", model.baseline)
        self._is_hired = True
