"""The sections of a report, in order. To add one, write a `SectionBuilder` and list it here."""

from harness.reporting.sections import answers, benchmark, findings, leaderboard, model, tradeoffs
from harness.reporting.sections.base import SectionBuilder

SECTIONS: tuple[SectionBuilder, ...] = (
    benchmark.build_benchmark_section,
    answers.build_answers_section,
    answers.build_excluded_runs_section,
    findings.build_failures_section,
    findings.build_findings_section,
    benchmark.build_nested_scores_section,
    model.build_model_sections,
    leaderboard.build_leaderboard_section,
    tradeoffs.build_tradeoffs_section,
    model.build_usage_section,
)
# The condensed report of many datasets, for a terminal or a paper.
BENCHMARK_SECTIONS: tuple[SectionBuilder, ...] = (
    benchmark.build_benchmark_section,
    answers.build_headlines_section,
    answers.build_excluded_runs_section,
    findings.build_failures_section,
    findings.build_findings_by_code_section,
)
