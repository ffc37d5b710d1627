"""The example scripts in experiments/, which print a finding and save a figure."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("study", "expected"), [("overfitting", "overfit at degree=4"), ("elbow", "elbow at K=4")]
)
def test_example_script_prints_finding(study, expected, project, capsys):
    runpy.run_path(str(EXPERIMENTS / f"compare_{study}.py"))

    assert expected in capsys.readouterr().out
    assert len(list(project.directory.glob(f"{study}*.png"))) == 1
