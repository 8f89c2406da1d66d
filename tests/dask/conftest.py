from itertools import pairwise

import pytest


@pytest.fixture(scope="session")
def cluster():
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        # By default, a killed worker that is not back within 15 s is retired for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """With both workers, after a test that killed one."""
    cluster.wait_for_workers(2, timeout=300)
    return cluster


@pytest.fixture
def cut():
    """Partition arrays, matrices and frames at the given rows, which may repeat."""
    da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

    def partitioned(data, bounds):
        if hasattr(data, "iloc"):
            pairs = list(pairwise(bounds))
            return dd.from_map(lambda pair: data.iloc[slice(*pair)], pairs, meta=data.iloc[:0])
        sizes = tuple(stop - start for start, stop in pairwise(bounds))
        return da.from_array(data, (sizes, *data.shape[1:]), asarray=False)

    return lambda bounds, *collections: [partitioned(data, bounds) for data in collections]
