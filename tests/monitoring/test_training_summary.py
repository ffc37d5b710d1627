import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.drift import generate_table, summarize_table
from harness.core.errors import InputError
from harness.monitoring.seen_rows import TrainingRowFilter
from harness.monitoring.training_summary import TrainingSummary

TABLE = generate_table(np.random.default_rng(0), 1_000)
# With 27 distinct rows, every new row equals some training row.
DUPLICATE_ROWS = pd.DataFrame(np.random.default_rng(4).integers(0, 3, (400, 3)).astype(float))
IDS = pd.DataFrame({"id": range(400)})


def test_row_filter_recognizes_rounded_rows():
    table = pd.concat([TABLE.head(50).round(13), generate_table(np.random.default_rng(3), 5_000)])
    features = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))

    mask, chance_count = summarize_table(TABLE).row_filter.find_training_rows(features, table)

    assert np.flatnonzero(mask).tolist() == list(range(50))
    assert chance_count == 0


def test_row_filter_distinguishes_duplicates_by_id():
    row_filter = TrainingRowFilter.from_rows(DUPLICATE_ROWS[:300], IDS[:300], None)

    mask, _ = row_filter.find_training_rows(DUPLICATE_ROWS[250:], IDS[250:])

    assert mask.tolist() == [True] * 50 + [False] * 100


def test_row_filter_without_ids_counts_chance_matches():
    row_filter = TrainingRowFilter.from_rows(DUPLICATE_ROWS[:300], IDS[:300], None)

    mask, chance_count = row_filter.find_training_rows(DUPLICATE_ROWS[300:], DUPLICATE_ROWS[300:])

    assert not mask.any()
    assert chance_count == 100


def test_row_filter_stable_hashes():
    table = pd.DataFrame({"x": [1.5], "c": pd.Categorical(["a"]), "t": pd.to_datetime(["2020"])})

    assert TrainingRowFilter.from_rows(table, table[[]], None).bits == "UAY1Cmg="


@pytest.fixture(scope="module")
def summary_json():
    return summarize_table(TABLE.assign(town=["a secret", *TABLE["town"][1:]])).to_json()


def test_summary_size_bounded(summary_json):
    assert len(summary_json) < 12_000


def test_summary_omits_rare_values(summary_json):
    assert b"secret" not in summary_json


def test_summary_newer_format_raises(summary_json):
    content = json.dumps({**json.loads(summary_json), "format": 2}).encode()

    with pytest.raises(InputError) as raised:
        TrainingSummary.from_json(content)

    assert raised.value.code == "newer-format"


def test_summary_truncated_file_raises(summary_json):
    with pytest.raises(InputError) as raised:
        TrainingSummary.from_json(summary_json[:100])

    assert raised.value.code == "damaged-training-summary"
