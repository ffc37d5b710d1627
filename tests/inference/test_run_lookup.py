"""An experiment name resolves to the latest request, or the error lists the candidates."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

import harness
from harness.cli import main
from tests.support.error_codes import raises_code

pytestmark = pytest.mark.slow


MODEL = """
    from sklearn.linear_model import Ridge

    class M(Ridge):
        def fit(self, X, y):
            {}
            return super().fit(X, y)
"""


def make_table(seed=0, slope=3.0):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, 80)).round(3)
    return pd.DataFrame({"x": x, "z": z, "y": (slope * x + 2 * noise).round(3)})


def save_table(path="train.csv", **arguments):
    Path(path).parent.mkdir(exist_ok=True)
    make_table(**arguments).to_csv(path, index=False)


def run_sweep(*overrides, **arguments):
    defaults = {"data": "train.csv", "target": "y", "plots": "none", "executor__workers": 1}
    return harness.run("algorithm=ridge", *overrides, **defaults | arguments)


def resolve_name(name="train"):
    """Return the run id that `name` resolves to, in both `predict` and `compare`."""
    run_id = harness.predict(name, make_table()).attrs["run_id"]
    assert [verdict.recommended for verdict in harness.compare(name).verdicts] == [run_id]
    return run_id


def list_candidates(name="train"):
    with pytest.raises(harness.InputError) as error:
        harness.predict(name, make_table())
    return set(re.findall(r"\n  (\w{32})", str(error.value)))


def read_bundled_source(export_result, file_name):
    (path,) = export_result.folder.glob(f"code/**/{file_name}")
    return path.read_text()


def get_recommended_id(result):
    (verdict,) = result.verdicts
    return verdict.recommended


def test_name_resolves_to_latest_threshold(project):
    make_table().assign(y=lambda rows: rows["y"] > 2).to_csv("train.csv", index=False)
    plain = run_sweep("algorithm=logistic")
    tuned = run_sweep("algorithm=logistic", threshold="tune")
    assert resolve_name() == get_recommended_id(tuned) == tuned.runs[0].run_id
    assert run_sweep("algorithm=logistic").ran == 0
    assert resolve_name() == get_recommended_id(plain) != get_recommended_id(tuned)


def test_name_resolves_to_checked_out_code(project, capsys):
    def run_git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True)

    save_table()
    project.write_file("m.py", MODEL.format("pass"))
    for command in ("init -qb main", "add m.py", "commit -qm first", "checkout -qb trial"):
        run_git(*command.split())
    first = run_sweep("algorithm=m.M", "algorithm.alpha=0.1,1e4")
    project.write_file("m.py", MODEL.format("y = -y"))
    run_git("commit", "-qam", "break it")
    capsys.readouterr()
    assert resolve_name() == get_recommended_id(first)
    assert "The module m has changed since this run" in capsys.readouterr().err

    broken = run_sweep("algorithm=m.M", "algorithm.alpha=1e4")
    assert resolve_name() == get_recommended_id(broken) == broken.runs[0].run_id
    assert "-y" in read_bundled_source(harness.export("train", out="model"), "m.py")
    assert re.search(r"commit \w{10} on trial", capsys.readouterr().err)

    run_git("checkout", "-q", "main")
    assert resolve_name() == get_recommended_id(first)
    project.write_file("m.py", MODEL.format("y = +y"))
    assert list_candidates() == {get_recommended_id(broken)}


def test_name_resolves_to_current_data(project, capsys):
    save_table()
    old = run_sweep()
    save_table(seed=1)
    assert resolve_name() == get_recommended_id(old)
    assert "train.csv has changed since this run" in capsys.readouterr().err
    assert run_sweep("algorithm=knn", "algorithm.n_neighbors=500").failed
    assert list_candidates() == {get_recommended_id(old)}
    run_sweep("algorithm=dummy")
    with raises_code("last-sweep-failed", "ValueError"):
        resolve_name()
    new = run_sweep()
    assert resolve_name() == get_recommended_id(new) != get_recommended_id(old)
    assert harness.predict(get_recommended_id(old), make_table()).attrs[
        "run_id"
    ] == get_recommended_id(old)
    save_table()
    assert resolve_name() == get_recommended_id(old)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("train", {"data": "eu/train.csv"}, {"data": "us/train.csv"}),
        ("train", {}, {"target": "x"}),
        ("train", {}, {"dataset__rows": [0, 50]}),
        ("default", {"data": make_table(1)}, {"data": make_table(2)}),
    ],
    ids=["file", "target", "rows", "frame"],
)
def test_name_with_several_tables_is_ambiguous(project, capsys, name, first, second):
    for seed, directory in enumerate([".", "eu", "us"]):
        save_table(f"{directory}/train.csv", seed=seed)
    earlier = run_sweep(**first)
    later = run_sweep(**second)
    assert get_recommended_id(later) == later.runs[0].run_id
    assert "--replace" in capsys.readouterr().err
    assert list_candidates(name) == {get_recommended_id(earlier), get_recommended_id(later)}
    assert len({verdict.dataset for verdict in harness.compare(name).verdicts}) == 2
    assert run_sweep(**second, replace=True).ran == 0
    run_sweep(**second)
    assert resolve_name(name) == get_recommended_id(later)


def test_name_follows_full_or_moved_table(project):
    save_table()
    run_sweep(dataset__rows=[0, 50])
    assert get_recommended_id(run_sweep()) == resolve_name()
    Path("train.csv").unlink()
    save_table("data/train.csv", seed=1)
    assert get_recommended_id(run_sweep(data="data/train.csv")) == resolve_name()


def test_sweep_result_covers_whole_experiment(project):
    def read_report():
        (report,) = project.directory.rglob("report.html")
        return re.sub(r"(?s)<pre>.*?</pre>", "", report.read_text())  # without its commands

    save_table()
    first = run_sweep("algorithm=dummy,knn", "algorithm.n_neighbors=1", report=True)
    assert "ridge" not in read_report()
    better = run_sweep()
    added = run_sweep("algorithm=knn", "algorithm.n_neighbors=2")
    assert (
        get_recommended_id(added)
        == get_recommended_id(better)
        == resolve_name()
        == harness.show("train").run.run_id
    )
    assert (len(first.runs), len(added.runs), len(added.leaderboard)) == (2, 1, 4)
    assert "ridge" in read_report()
    assert "n_neighbors=2" in read_report()


def test_verbs_print_provenance_and_cautions(project, capsys):
    rows = make_table()
    rows.assign(copy=2 * rows["y"]).to_csv("train.csv", index=False)
    result = run_sweep("algorithm=dummy,ridge")
    capsys.readouterr()
    for arguments in (["predict", "train", "train.csv"], ["export", get_recommended_id(result)]):
        assert main(arguments) == 0
        output = capsys.readouterr().err
        assert "It comes from train.csv, target 'y', 80 rows" in output
        assert re.search(r"Caution: .*copy.*\(leak\)", output)


def test_outputs_protect_table_and_store(project, capsys):
    save_table()
    save_table("new.csv", seed=1)
    run_id = get_recommended_id(run_sweep())
    before = Path("train.csv").read_bytes()
    check = ["check", "--data", "train.csv", "--target", "y", "algorithm=ridge"]
    for arguments in (
        ["predict", "train", "new.csv", "--out"],
        ["predict", run_id, "new.csv", "--out"],
        ["show", "train", "--rows"],
        ["compare", "--html"],
        [*check, "--update", "--baseline"],
        [*check, "--markdown"],
    ):
        for file, description in (
            ("./train.csv", "a table"),
            ("mlruns/mlflow.db", "the MLflow store"),
        ):
            assert main([*arguments, file]) == 2
            assert f"is {description}" in capsys.readouterr().err
    assert Path("train.csv").read_bytes() == before


def test_outputs_protect_test_table(project, capsys):
    save_table()
    save_table("test.csv", seed=1)
    run_sweep(test="test.csv")
    assert main(["predict", "train", "train.csv", "--out", "test.csv"]) == 2
    assert "was trained or tested on" in capsys.readouterr().err


def test_run_with_missing_files_reruns(project, capsys):
    save_table()
    run_id = get_recommended_id(run_sweep())
    shutil.rmtree(next(project.directory.rglob(run_id)))
    rerun = run_sweep()
    assert (rerun.ran, resolve_name()) == (1, rerun.runs[0].run_id)
    assert "has lost its files" in capsys.readouterr().err


def test_edited_module_is_exported_as_hashed(project):
    save_table()
    project.write_file("helper.py", "SCALE = 1")
    edits = "open('helper.py', 'w').write('SCALE = -1'); import helper; y = y * helper.SCALE"
    project.write_file("m.py", MODEL.format(edits))
    result = run_sweep("algorithm=m.M,ridge")
    custom, builtin = sorted(result.runs, key=lambda record: record.algorithm)
    assert custom.metrics["val_r2"] == builtin.metrics["val_r2"]
    assert read_bundled_source(harness.export(custom.run_id), "helper.py") == "SCALE = 1"


def test_verbs_accept_array_sweep_result(project):
    X = make_table()[["x", "z"]].to_numpy()
    y = make_table()["y"].to_numpy()
    path = list(sys.path)
    result = harness.run(
        data=(X, y), algorithm="ridge", algorithm__alpha=[2, 1e4], preprocess="raw", name="a, (b)"
    )
    X_train, _, y_train, _ = train_test_split(X, y, test_size=0.2, random_state=0)
    expected = Ridge(alpha=2).fit(X_train, y_train).predict(X)
    assert (result.name, result.ran) == ("a, (b)", 2)
    assert result.model.predict(X) == pytest.approx(expected)
    assert harness.predict(result, X)["prediction"].to_numpy() == pytest.approx(expected)
    assert harness.export(result, refit=True).run_id == get_recommended_id(result)
    assert harness.show(result, rows=True).run.run_id == get_recommended_id(result)
    assert harness.compare(result.name).model.predict(X) == pytest.approx(expected)
    assert sys.path == path
    assert {"run", "predict", "compare"} <= set(dir(harness))
