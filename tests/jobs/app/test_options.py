import pytest

from harness.core.errors import InputError
from harness.jobs.app.options import parse_app_options


def test_parse_app_options_reads_prefixed_keys():
    overrides = ["metric=other", "harness.metric=val_acc@1", "harness.executor.cores=2"]

    options = parse_app_options(overrides, "train")

    assert options.metric == "val_acc@1"
    assert options.cores == 2
    assert options.sweep.name == "train"


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("harness.metrc=loss", "unknown-key"),
        ("harness.search.trails=3", "unknown-key"),
        ("harness.metric.name=loss", "invalid-value"),
        ("harness.executor.cores=0", "invalid-value"),
        ("harness.max_files_mb=true", "invalid-value"),
        ("harness.budget=soon", "invalid-value"),
        ("harness.budget=1,2", "not-sweepable"),
        ("harness.direction=up", "invalid-direction"),
        ("harness.search=race", "search-needs-folds"),
    ],
)
def test_invalid_option_error_names_prefixed_key(override, code):
    prefixed_root = ".".join(override.partition("=")[0].split(".")[:2])

    with pytest.raises(InputError, match=prefixed_root) as error:
        parse_app_options([override], "train")

    assert error.value.code == code
