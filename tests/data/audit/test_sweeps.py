"""Sweeps on tables with leaks or dependent rows: the recommendation, the record and the replay."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.cli import main
from harness.data.audit import row_order
from harness.inference.refit import open_replay

pytestmark = pytest.mark.slow
A, B, NOISE = np.random.default_rng(0).normal(size=(3, 200)).round(4)
LEGACY_OVERRIDES = ["dataset.groups=warn", "dataset.time=warn", "dataset.missing_codes=false"]
RUN = ["run", "--data", "t.csv", "--target", "y", "algorithm=ridge", "plots=none"]


def test_leak_recommendation_reports_score_without_leak(project, capsys):
    table = pd.DataFrame({"a": A, "b": B, "total": 3 * (A + NOISE), "y": A + NOISE})
    table.to_csv("t.csv", index=False)
    assert main([*RUN, "split.seed=0,1"]) == 0
    output = " ".join("".join(capsys.readouterr()).split())

    assert "Use " not in output
    assert output.count("follows almost exactly") == 1
    for run in project.list_runs("t"):
        seed = int(run.data.params["split.seed"])
        train = train_test_split(table, test_size=0.2, random_state=seed)[0]
        folds = KFold(5, shuffle=True, random_state=seed)
        model = make_pipeline(StandardScaler(), Ridge())
        expected_score = cross_val_score(model, train[["a", "b"]], train.y, cv=folds).mean()
        assert run.data.metrics["without_leak_val_r2"] == pytest.approx(expected_score)
        prefix = f"split.seed={seed}: Probable leak: 'y' follows from 'total'. Without the leak,"
        assert f"{prefix} ridge has validation r2 {expected_score:.4f} and test r2" in output
    verdicts = json.loads(harness.compare("t").render("json"))["verdicts"]
    assert [verdict["answer"] for verdict in verdicts] == ["leak", "leak"]


def test_replay_of_legacy_config_keeps_splits(project):
    patients = np.arange(200) // 5
    table = pd.DataFrame(
        {"patient_id": [f"P{n}" for n in patients], "a": A, "y": B[patients] + NOISE / 3}
    )
    table.to_csv("t.csv", index=False)
    assert main([*RUN, "dataset.groups=auto,null"]) == 0
    assert main([*RUN, *LEGACY_OVERRIDES, "name=old"]) == 0
    runs = [*harness.compare("t").runs, *harness.compare("old").runs]
    runs = {run.settings["dataset.groups"]: run for run in runs}
    assert len({run.identity for run in runs.values()}) == 3
    steps = project.client.get_run(runs["auto"].run_id).data.tags["harness.steps"]
    assert steps.endswith("To undo: dataset.groups=null")

    # Version 0.1 stored none of these keys.
    (file,) = project.directory.glob(f"mlruns/**/{runs['warn'].run_id}/artifacts/config.yaml")
    config = yaml.safe_load(file.read_text())
    for key in ("groups", "time", "missing_codes"):
        del config["dataset"][key]
    file.write_text(yaml.safe_dump(config))
    for run in runs.values():
        with open_replay(run) as replay:
            assert replay.splits.info == run.split_info
            assert replay.dataset.digest == run.data_digest
    assert runs["warn"].split_info == runs[None].split_info
    assert runs["warn"].split_info != runs["auto"].split_info


def test_replay_predating_row_order_rule_keeps_splits(project, monkeypatch):
    table = pd.DataFrame({"a": A, "y": A + NOISE.cumsum()})
    table.to_csv("t.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(row_order, "MIN_ROW_COUNT", len(table) + 1)
        main(RUN)
    (run,) = harness.compare("t").runs

    with open_replay(run) as replay:
        assert replay.splits.info == run.split_info
        assert replay.dataset.time is None


def test_evaluate_drifted_model_exits_with_1(project):
    positions = np.arange(300)
    noise = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"position": positions, "y": positions / 10 + noise})
    table[:200].to_csv("t.csv", index=False)
    overrides = ["algorithm=random_forest", "dataset.time=null", "dataset.keep=[position]"]
    main(["run", "--data", "t.csv", "--target", "y", "plots=none", *overrides])

    assert harness.evaluate("t", table[200:], quiet=True).exit_code == 1


def test_check_new_leaking_column_exits_with_1(project):
    table = pd.DataFrame({"a": A, "y": A + NOISE})
    options = {"target": "y", "quiet": True}
    harness.check("algorithm=ridge", data=table, update=True, **options)

    result = harness.check("algorithm=ridge", data=table.assign(total=3 * table.y), **options)

    assert result.headline == "Failed on changed data: 1 new leak."
    assert result.exit_code == 1
