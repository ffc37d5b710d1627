"""Pure functions from runs to verdicts, findings and trade-offs."""

from harness.analysis.pipeline import analyze_runs
from harness.analysis.results import Analysis, Entry, Ranking, Verdict

__all__ = ["Analysis", "Entry", "Ranking", "Verdict", "analyze_runs"]
