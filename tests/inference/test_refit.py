import numpy as np
import pandas as pd
import pytest
import yaml

import harness
from harness.inference.refit import open_replay

pytestmark = pytest.mark.slow


ROWS = np.arange(100)
VALUES = np.random.default_rng(0).normal(5, 4, 100).round(3)


@pytest.mark.parametrize(
    ("key", "value", "columns"),
    [
        ("missing_codes", "true", {"y": np.where(ROWS % 20, VALUES[::-1], -100)}),
        ("serial_dates", "[]", {"a": 44_000 + ROWS * 7 % 30, "y": VALUES[::-1]}),
        ("positive", "'not fire'", {"y": np.where(ROWS % 3, "fire", "not fire")}),
    ],
)
def test_replay_keeps_released_default(project, key, value, columns):
    pd.DataFrame({"x": VALUES, **columns}).to_csv("t.csv", index=False)
    overrides = ["algorithm=dummy", "plots=none", f"dataset.{key}={value}"]
    (run,) = harness.run(overrides, data="t.csv", target="y").runs
    (config_path,) = project.directory.glob(f"mlruns/**/{run.run_id}/artifacts/config.yaml")
    config = yaml.safe_load(config_path.read_text())
    del config["dataset"][key]  # the release's default had the effect of `value`
    config_path.write_text(yaml.safe_dump(config))

    with open_replay(run) as replay:
        assert replay.dataset.digest == run.data_digest
