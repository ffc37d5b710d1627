"""Planning composes each choice of options once. Hydra, which composes each job, is the oracle."""

import itertools
import shutil
from importlib import resources

import pytest
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from tests.support.jobs import make_plan

pytestmark = pytest.mark.slow
USER_FILES = {
    "algorithm/weighted.yaml": (
        "defaults: [knn, _self_]\nweights: distance\nleaf_size: ${split.folds}"
    ),
    "algorithm/unscaled.yaml": (
        "# @package _global_\ndefaults:\n  - override /preprocess: raw\n"
        "algorithm:\n  _target_: sklearn.neighbors.KNeighborsClassifier\n  n_neighbors: 2"
    ),
    "dataset/seeded.yaml": "_target_: sklearn.datasets.make_moons\nrandom_state: ${seed}",
    "preprocess/standard.yaml": "encode: true\nscale: minmax\nsteps: {}\npca: null",
}


def draw_values(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=2, unique=True)


GROUP_AXES = {
    "dataset": draw_values("iris", "wine", "seeded"),
    "algorithm": draw_values("knn", "weighted", "unscaled"),
}
OPTIONAL_AXES = {
    "preprocess": draw_values("standard", "raw"),
    "seed": draw_values("0", "3"),
    "split.folds": draw_values("2", "3"),
    "preprocess.pca": draw_values("null", "1", "0.9"),
    "algorithm.n_neighbors": draw_values("1", "4", "${split.folds}"),
    "algorithm.p": draw_values("1", "1.0", "2"),
    "algorithm.metric_params": draw_values("null", "{w:[1,2]}"),
}


@pytest.fixture
def merged_directory(workspace):
    """The packaged files and `USER_FILES` in one directory, which stock Hydra can read."""
    merged = shutil.copytree(str(resources.files("harness.conf")), workspace.directory / "merged")
    for name, text in USER_FILES.items():
        workspace.write_file(f"conf/{name}", text)
        workspace.write_file(f"merged/{name}", text)
    return merged


@settings(max_examples=12)
@given(
    axes=st.fixed_dictionaries(GROUP_AXES, optional=OPTIONAL_AXES).filter(
        lambda axes: sum(len(values) > 1 for values in axes.values()) <= 3
    )
)
def test_job_configs_match_hydra(merged_directory, axes):
    jobs = make_plan(*(f"{key}={','.join(values)}" for key, values in axes.items())).jobs

    expected = set()
    with initialize_config_dir(str(merged_directory), version_base="1.3"):
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            overrides = [f"++{k}={v}" if "." in k else f"{k}={v}" for k, v in point.items()]
            config = OmegaConf.to_container(compose("harness_root", overrides), resolve=True)
            config["dataset"]["name"] = point["dataset"]
            expected.add(format_config({key: config[key] for key in jobs[0].config}))
    assert {format_config(job.config) for job in jobs} == expected


def format_config(config):
    return OmegaConf.to_yaml(config, sort_keys=True)


def test_planning_is_isolated_from_outer_app(workspace):
    workspace.write_file("app/config.yaml", "lr: 0.1")
    workspace.write_file("conf/config.yaml", "seed: 99")
    with initialize_config_dir(str(workspace.directory / "app"), version_base="1.3"):
        (job,) = make_plan("algorithm=knn").jobs
        assert compose("config", ["lr=0.2"]) == {"lr": 0.2}
    assert job.settings["seed"] == 0
