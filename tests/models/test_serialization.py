"""Format 2 models load from their own sources, without bytecode."""

import importlib
import pickle
import pickletools
import pkgutil
import runpy
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import harness.estimators
from harness.estimators.logistic_gd import LogisticGD
from harness.models.requirements import BUILTIN_DEPENDENCIES, KERAS_LIBRARIES, select_libraries
from harness.models.serialization import Manifest, serialize_model, unwrap_state, wrap_state
from harness.models.source_package import SourcePackage, collect_sources
from harness.planning.user_code import import_from_projects
from harness.utils.imports import disable_bytecode

X, y = load_iris(return_X_y=True)

IMPORT_STYLES = [
    "from shop.constants import OFFSET",
    "from .constants import OFFSET",
    "import shop.constants; OFFSET = shop.constants.OFFSET",
    "import shop.constants as constants; OFFSET = constants.OFFSET",
    "from shop import constants; OFFSET = constants.OFFSET",
    "from . import constants; OFFSET = constants.OFFSET",
]
SCRIPT = """
import math
from shop import constants

API_KEY = "not for export"

class Base:
    def predict(self, value):
        return value

class Model(Base):
    __scale = 3

    def predict(self, value, *, shift=1):
        from shop.constants import OFFSET
        return self.__scale * math.floor(super().predict(value)) + shift + OFFSET

def create_adder(amount):
    return lambda value: value + amount + constants.OFFSET

functions = [lambda value: value + 1, lambda value: value * 5, create_adder(2), Model().predict]
"""


def serialize_with_sources(model):
    state = serialize_model(model)
    package, _ = collect_sources(Manifest.from_state(state).module_names, {})
    return state, package


def load_model(state, package):
    return SourcePackage.from_archive(package.archive).load().load_state(zlib.compress(state), None)


def serialize_user_model(workspace, offset, import_statement=IMPORT_STYLES[0]):
    workspace.write_file("shop/constants.py", f"OFFSET = {offset}")
    workspace.write_file(
        "shop/models.py",
        f"class Model:\n def predict(self):\n  {import_statement}\n  return OFFSET\n",
    )
    with import_from_projects([Path.cwd()]), disable_bytecode():
        return serialize_with_sources(importlib.import_module("shop.models").Model())


@pytest.fixture
def script_model(workspace):
    workspace.write_file("shop/constants.py", "OFFSET = 10")
    workspace.write_file("script.py", SCRIPT)
    with import_from_projects([Path.cwd()]):
        return serialize_with_sources(runpy.run_path(Path("script.py").resolve())["functions"])


def test_builtin_estimator_predicts_from_bundled_source():
    model = LogisticGD().fit(X, y)

    loaded = load_model(*serialize_with_sources(model))

    assert type(loaded).__module__.startswith("harness_model_")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_state_has_no_code_object():
    state, _ = serialize_with_sources(LogisticGD().fit(X, y))

    assert "CodeType" not in [argument for _, argument, _ in pickletools.genops(state)]


def test_package_omits_unreferenced_estimators():
    _, package = serialize_with_sources(LogisticRegression())

    assert not any("logistic_gd" in path for path in package.files)


def test_estimator_sources_import_only_pinned_libraries():
    directory = Path(harness.estimators.__file__).parent
    module_names = [
        module.name for module in pkgutil.walk_packages([directory], "harness.estimators.")
    ]

    package, imported_names = collect_sources(module_names, {})

    assert imported_names <= {*BUILTIN_DEPENDENCIES, *KERAS_LIBRARIES}
    assert "harness/core/errors.py" not in package.files


@pytest.mark.parametrize("import_statement", IMPORT_STYLES)
def test_import_in_method_resolves_to_bundled_module(workspace, import_statement):
    model = load_model(*serialize_user_model(workspace, 7, import_statement))

    assert model.predict() == 7
    assert "shop" not in sys.modules


@pytest.mark.parametrize("import_statement", IMPORT_STYLES)
def test_module_loads_without_imported_data_file(workspace, import_statement):
    workspace.write_file("offset.txt", "7")
    workspace.write_file(
        "shop/constants.py",
        "with open('offset.txt') as file:\n OFFSET = int(file.read())\ndel file",
    )
    workspace.write_file(
        "shop/models.py", f"{import_statement}\nclass Model:\n def predict(self):\n  return OFFSET"
    )
    with import_from_projects([Path.cwd()]):
        state, package = serialize_with_sources(importlib.import_module("shop.models").Model())
    Path("offset.txt").unlink()

    assert Manifest.from_state(state).bytecode_functions == []
    assert load_model(state, package).predict() == 7


def test_two_versions_of_user_module_load_together(workspace):
    models = [load_model(*serialize_user_model(workspace, offset)) for offset in (1, 2)]

    assert [model.predict() for model in models] == [1, 2]


def test_two_versions_of_estimator_load_together():
    state, package = serialize_with_sources(LogisticGD().fit(X, y))
    path = f"{LogisticGD.__module__.replace('.', '/')}.py"
    edited_source = package.files[path] + b"\nLogisticGD.predict = lambda self, X: 'edited'\n"
    edited_package = SourcePackage({**package.files, path: edited_source})

    edited = load_model(state, edited_package)
    original = load_model(state, package)

    assert edited.predict(X) == "edited"
    assert original.predict(X).shape == y.shape


def test_script_definitions_load_from_source(script_model):
    state, package = script_model

    assert Manifest.from_state(state).bytecode_functions == []
    assert [function(4) for function in load_model(state, package)] == [5, 20, 16, 23]


def test_script_definitions_exclude_rest_of_script(script_model):
    state, package = script_model

    assert b"not for export" not in b"".join([state, *package.files.values()])


def test_function_without_source_is_reported_as_bytecode():
    state, package = serialize_with_sources(eval("lambda value: value + 1"))

    assert Manifest.from_state(state).bytecode_functions == ["<lambda>"]
    assert load_model(state, package)(1) == 2


def test_loading_local_class_leaves_original_unchanged():
    class Model:
        def predict(self):
            return 1

    original_method = Model.predict

    loaded = load_model(*serialize_with_sources(Model()))

    assert type(loaded) is not Model
    assert Model.predict is original_method


def test_function_from_edited_file_is_unchanged(workspace):
    workspace.write_file("script.py", "def shift(value):\n    return value + 1\n")
    function = runpy.run_path(Path("script.py").resolve())["shift"]
    workspace.write_file("script.py", "def shift(value):\n    return value - 1\n")

    assert load_model(*serialize_with_sources(function))(1) == 2


def test_bytecode_of_other_python_is_rejected():
    state, package = serialize_with_sources(None)
    package.load()

    with pytest.raises(RuntimeError, match=r"Python 3\.11 bytecode"):
        pickle.loads(wrap_state(state, package.name, "3.11", compress=False))


@pytest.mark.parametrize("compress", [False, True])
def test_unwrap_state_inverts_wrap_state(compress):
    state = serialize_model(X)

    assert unwrap_state(wrap_state(state, "package", None, compress=compress)) == state


@pytest.mark.parametrize(("module_name", "expected"), [("numpy", False), ("networks", True)])
def test_keras_is_required_only_by_user_networks(module_name, expected):
    libraries = dict(select_libraries({"keras": "3"}, [module_name], ["keras"]))

    assert ("keras" in libraries) is expected


def test_library_imported_by_script_class_is_required():
    assert "pyyaml" in {name.lower() for name, _ in select_libraries({}, ["__main__"], ["yaml"])}
