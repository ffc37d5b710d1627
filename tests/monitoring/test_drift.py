import numpy as np
import pytest

from benchmarks.drift import SHIFTS, generate_table, generate_uniform_levels, summarize_table
from harness.monitoring.drift import find_shifts


@pytest.fixture(scope="module")
def summaries():
    return summarize_table(generate_table(np.random.default_rng(0), 1_000)).columns


@pytest.mark.parametrize("name", SHIFTS)
def test_find_shifts_names_only_shifted_column(summaries, name):
    rng = np.random.default_rng(1)
    column, apply_shift = SHIFTS[name]
    table = generate_table(rng, 400)
    table[column] = apply_shift(table[column], rng)

    assert [shift.column for shift in find_shifts(summaries, table)] == [column]


@pytest.mark.parametrize("row_count", [1, 10, 20_000])
def test_find_shifts_same_distribution_finds_none(summaries, row_count):
    table = generate_table(np.random.default_rng(row_count), row_count)

    assert find_shifts(summaries, table) == []


def test_find_shifts_corrects_for_groups():
    rng = np.random.default_rng(2)
    training_table = generate_table(rng, 600, group_size=30)
    new_table = generate_table(rng, 600, group_size=30)

    assert find_shifts(summarize_table(training_table).columns, new_table)
    assert not find_shifts(summarize_table(training_table, group_size=30).columns, new_table)


@pytest.mark.parametrize(("row_count", "level_count"), [(150, 40), (600, 120), (2_000, 300)])
def test_find_shifts_uniform_levels_finds_none(row_count, level_count):
    rng = np.random.default_rng(0)
    summary = summarize_table(generate_uniform_levels(rng, row_count, level_count))

    assert find_shifts(summary.columns, generate_uniform_levels(rng, 5_000, level_count)) == []


def test_find_shifts_detects_replaced_levels():
    table = generate_uniform_levels(np.random.default_rng(0), 600)

    assert find_shifts(summarize_table(table).columns, table + " north")
