"""The report across datasets, and its output for a paper."""

import re
from dataclasses import replace

import pytest

from harness.api.results.comparison import Comparison
from tests.support.latex import compile_latex
from tests.support.runs import CV, make_demsar_runs, make_run, make_runs_for_all_figures


def test_condensed_report_starts_with_answer():
    lines = Comparison("x", make_demsar_runs()).render().splitlines()

    assert lines[0].startswith("Across 14 datasets: m+cf ")
    assert len(lines) < 70
    assert max(map(len, lines)) <= 100


def test_small_benchmark_states_limits():
    text = " ".join(repr(Comparison("x", make_runs_for_all_figures())).split())

    assert "4 datasets are too few to conclude" in text
    assert "Scores are accuracy on the held-out test set" in text


def test_best_and_tied_scores_are_bold():
    metadata = {"intervals": {"accuracy": [0.85, 0.95]}}
    runs = [
        make_run(algorithm, test=score, dataset=dataset, metadata=metadata)
        for algorithm, score in {"a": 0.9, "b": 0.88, "c": 0.7}.items()
        for dataset in ("u", "v")
    ]

    comparison = Comparison("my paper", runs)

    assert r"u & \textbf{0.900} & \textbf{0.880} & 0.700 \\" in comparison.render("latex")
    assert r"\label{tab:my-paper-scores}" in comparison.render("latex")
    assert "| u | **0.900** | **0.880** | 0.700 |" in comparison.render("md")
    assert "<strong>*0.880</strong>" in comparison._repr_html_()


def test_two_splits_separate_dummy_from_best():
    runs = [
        make_run(
            algorithm,
            test=score,
            dataset=dataset,
            metadata={"intervals": {"accuracy": [score - 0.06, score + 0.06]}},
            settings={"split.seed": seed},
            swept_keys=("split.seed",),
            split_info=replace(CV, digest=str(seed)),
            timestamp_ms=1,
        )
        for algorithm, scores in {"a": (0.46, 0.56), "dummy": (0.33, 0.33)}.items()
        for seed, score in enumerate(scores)
        for dataset in "uv"
    ]

    assert Comparison("x", runs).analysis.benchmark.datasets[0].leaders == ("a",)


@pytest.mark.slow
def test_pdf_figures_are_vector_with_truetype(tmp_path):
    runs = [run for run in make_demsar_runs(2) if run.algorithm in ("m", "cf")]

    paths = Comparison("x", runs).save_figures(tmp_path / "figures")

    assert {"critical-difference", "error-against-time"} <= {path.stem for path in paths}
    for content in (path.read_bytes() for path in paths):
        assert b"/FontFile2" in content
        assert b"/Type3" not in content
        assert b"/Subtype /Image" not in content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("packages", "overflows"), [("booktabs", True), ("booktabs,graphicx", False)]
)
def test_latex_compiles_with_special_characters(tmp_path, packages, overflows):
    names = ["[a]_b & 5% #$", "*{~^\\}", "größe ą ð « 価格 α", "-1 <|>"]
    runs = [make_run(name * 2, dataset=dataset, test=-0.5) for name in names for dataset in names]
    comparisons = (Comparison(names[2], runs), Comparison("one", runs[:1]))
    tables = "".join(comparison.render("latex") for comparison in comparisons)
    path = tmp_path / "paper.tex"
    path.write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
        f"\n{tables}\\end{{document}}",
        encoding="utf-8",
    )

    log = compile_latex(path)

    labels = re.findall(r"\\label{(.*)}", tables)
    assert len(set(labels)) == len(labels) == tables.count(r"\begin{table}")
    assert ("Overfull" in log) == overflows
