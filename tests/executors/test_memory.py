"""Fewer workers start, and less work runs at once, where memory is short."""

import pandas as pd
import pytest

from harness.executors import local, open_executor
from harness.jobs.tabular.work_items import list_work_items
from harness.utils import memory
from tests.support.jobs import open_plan

GB = 2**30


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"memory.max": "max"}, []),
        ("0::/", {"memory.max": "500"}, [500]),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "700"}, [700]),
        ("3:cpu:/x\n2:memory:/docker/id", {"memory/memory.limit_in_bytes": "900"}, [900]),
        (None, {}, []),
    ],
)
def test_a_containers_limit_is_found(tmp_path, groups, files, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.read_cgroup_limits(tmp_path) == limits


@pytest.mark.parametrize(
    ("free", "asked", "workers"), [(64, None, 32), (2, None, 5), (0.1, None, 1), (2, 9, 9)]
)
@pytest.mark.slow
def test_worker_count_respects_memory(monkeypatch, free, asked, workers):
    monkeypatch.setattr(local.loky, "cpu_count", lambda: 32)
    monkeypatch.setattr(local, "get_available_memory", lambda: int(free * GB))
    with open_executor({"workers": asked}, ("json",)) as executor:
        assert executor.worker_count == workers


def queued(*overrides, **arguments):
    with open_plan(*overrides, **arguments) as found:
        return list_work_items(dict.fromkeys(found.jobs, (0,)), found.split_data, 1, False)


def test_a_forest_of_many_classes_asks_for_its_memory():
    table = pd.DataFrame({"x": range(5000)}).assign(x=lambda t: t.x**0.5, y=[*range(250)] * 20)
    options = "algorithm=random_forest", "dataset.task=classification", "dataset.groups=null"
    deep, shallow = (
        queued(*options, f"algorithm.max_depth={depth}", data=table, target="y")[
            0
        ].resources.memory_bytes
        for depth in ("null", 3)
    )
    assert shallow < 0.1 * GB and 0.5 * GB < deep < GB


def test_a_long_axis_is_cut_into_batches():
    batches = queued("dataset=diabetes", "algorithm=ridge", "algorithm.alpha=range(1,151)")
    assert sorted(len(item.jobs) for item in batches) == [22, 64, 64]
