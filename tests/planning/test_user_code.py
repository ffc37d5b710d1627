"""The user's modules and libraries in the fingerprint of a job."""

import sys

import pytest

from harness.planning.user_code import compute_module_digest
from tests.support.jobs import make_plan

MODEL_TEMPLATE = """
    from sklearn.linear_model import Ridge

    class Custom(Ridge):
        def fit(self, X, y):
            {statement}
            return super().fit(X, y)
"""


def write_model(workspace, statement="pass", path="models.py"):
    workspace.write_file(path, MODEL_TEMPLATE.format(statement=statement))


def install_package(workspace, name, source, requirements=""):
    stem = f"site-packages/{name}"
    workspace.write_file(f"{stem}.py", source)
    workspace.write_file(
        f"{stem}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{requirements}"
    )
    workspace.write_file(
        f"{stem}-1.dist-info/RECORD", f"{name}.py,,\n{name}-1.dist-info/RECORD,,\n"
    )


def plan_jobs():
    return make_plan("dataset=diabetes", "algorithm=ridge,models.Custom").jobs


def compute_fingerprints():
    return {job.algorithm: job.fingerprint for job in plan_jobs()}


@pytest.mark.parametrize(
    ("statement", "edited_path"),
    [
        ("pass", "models.py"),
        ("import helper", "helper.py"),
        ("from tools import direct", "tools/direct.py"),
        ("from tools import direct", "tools/__init__.py"),
        ("import tools.direct", "tools/indirect.py"),
    ],
)
def test_edit_changes_only_importing_jobs(workspace, statement, edited_path):
    write_model(workspace, statement)
    for path in ("helper.py", "unused.py", "tools/__init__.py", "tools/indirect.py"):
        workspace.write_file(path, "A = 1\n")
    workspace.write_file("tools/direct.py", "from . import indirect\n")
    before = compute_fingerprints()

    workspace.write_file("unused.py", "A = 2\n")
    assert compute_fingerprints() == before

    with (workspace.directory / edited_path).open("a") as file:
        file.write("B = 2\n")
    after = compute_fingerprints()
    assert after["ridge"] == before["ridge"]
    assert after["Custom"] not in (before["Custom"], None)


def test_dynamic_import_has_no_fingerprint(workspace):
    write_model(workspace, "__import__('helper')")

    assert compute_fingerprints()["Custom"] is None


@pytest.mark.slow
def test_library_version_affects_only_importing_jobs(workspace):
    write_model(workspace, "import yaml")

    ridge_job, custom_job = plan_jobs()

    assert set(custom_job.libraries) - set(ridge_job.libraries) == {"PyYAML"}
    assert custom_job.fingerprint_inputs["PyYAML"] == custom_job.libraries["PyYAML"]


@pytest.mark.slow
def test_reinstalled_package_changes_fingerprint(workspace, monkeypatch):
    write_model(workspace, "import shop")
    install_package(workspace, "shop", "A = 1", "Requires-Dist: tools>=1")
    install_package(workspace, "tools", "A = 1")
    monkeypatch.syspath_prepend(workspace.directory / "site-packages")
    history = [compute_fingerprints()]
    assert compute_fingerprints() == history[0]

    install_package(workspace, "tools", "A = 2")
    history.append(compute_fingerprints())
    install_package(workspace, "shop", "A = 2", "Requires-Dist: tools>=1")
    history.append(compute_fingerprints())

    assert len({fingerprints["Custom"] for fingerprints in history} - {None}) == 3
    assert len({fingerprints["ridge"] for fingerprints in history}) == 1


def test_equal_class_names_use_full_paths(workspace):
    source = MODEL_TEMPLATE.format(statement="pass") + "\n    class Ridge(Custom): ..."
    workspace.write_file("models.py", source)

    jobs = make_plan(
        "dataset=diabetes",
        "algorithm=sklearn.linear_model.Ridge,models.Ridge",
        "grid.models.Ridge.alpha=7",
    ).jobs

    estimators = {job.algorithm: job.spec.estimator for job in jobs}
    assert {name: (type(item).__module__, item.alpha) for name, item in estimators.items()} == {
        "sklearn.linear_model.Ridge": ("sklearn.linear_model._ridge", 1),
        "models.Ridge": ("models", 7),
    }


def test_planning_leaves_no_import_state(workspace):
    workspace.write_file("tools/__init__.py", "import sys; sys.path.insert(0, 'vendored')")
    write_model(workspace, path="tools/models.py")
    original_path = list(sys.path)

    make_plan("dataset=diabetes", "algorithm=tools.models.Custom")

    assert sys.path == original_path
    assert not {"tools", "tools.models"} & set(sys.modules)
    assert not list(workspace.directory.rglob("*.pyc"))


@pytest.mark.parametrize("name", ["tools", "tools.models"])
def test_module_digest_equals_fingerprint_input(workspace, name):
    workspace.write_file("tools/__init__.py", "A = 1")
    write_model(workspace, path="tools/models.py")

    (job,) = make_plan("dataset=diabetes", "algorithm=tools.models.Custom").jobs

    expected = job.fingerprint_inputs[f"code:{name}"]
    assert compute_module_digest(name, [workspace.directory]) == expected
