import pytest

from tests.support.dask_cluster import dask_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """One worker with two threads, under a nanny as `dask worker` starts it."""
    with dask_cluster(tmp_path_factory.mktemp("cluster"), workers=0) as cluster:
        cluster.add_worker(threads=2, nanny=True)
        yield cluster


@pytest.fixture(params=["local", "dask"])
def config(request):
    if request.param == "local":
        return {"name": "local", "workers": 2}
    return {"name": "dask", "address": request.getfixturevalue("cluster").address}
