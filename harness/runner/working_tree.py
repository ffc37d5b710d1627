"""Reads the state of the working directory, to find the runs that still match its files."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from harness.analysis.selection import Checkout, Selection, select_current_runs
from harness.core.run import Run
from harness.planning.sources import compute_file_digest, get_file_stamp
from harness.planning.user_code import compute_module_digest

CODE_PREFIX = "code:"  # of the fingerprint inputs that are the user's modules


def select_for_working_tree(runs: Sequence[Run]) -> Selection:
    """Select those of an experiment's `runs` that are current in the working directory."""
    return select_current_runs(runs, read_checkout(runs))


def read_checkout(runs: Sequence[Run]) -> Checkout:
    """Return the current digests of the tables and modules that `runs` used."""
    sources = [run.source for run in runs if run.source and run.source.digest]
    cached_digests = {(source.name, source.stamp): source.digest for source in sources}
    table_digests = {}
    for path in {source.name for source in sources}:
        with suppress(OSError):
            if stamp := get_file_stamp(path):
                table_digests[path] = cached_digests.get((path, stamp)) or compute_file_digest(path)

    commands = {run.overrides for run in runs}
    config_paths = filter(None, {dict(pairwise(args)).get("--config-dir") for args in commands})
    directories = [Path.cwd(), *(Path(path).resolve().parent for path in sorted(config_paths))]
    module_digests = {
        key: digest
        for key in {key for run in runs for key in run.fingerprint_inputs}
        if key.startswith(CODE_PREFIX)
        and (digest := compute_module_digest(key.removeprefix(CODE_PREFIX), directories))
    }
    return Checkout(module_digests, table_digests, _find_other_branch_runs(runs, module_digests))


def _find_other_branch_runs(runs: Sequence[Run], module_digests: Mapping[str, str]) -> set[str]:
    """Return the ids of the `runs` from another branch whose code differs from `module_digests`."""

    def has_other_code(run: Run) -> bool:
        inputs = run.fingerprint_inputs.items()
        return any(
            key.startswith(CODE_PREFIX) and module_digests.get(key) != x for key, x in inputs
        )

    runs = [run for run in runs if run.commit and has_other_code(run)]
    if not runs or not (branch := run_git("rev-parse", "--abbrev-ref", "HEAD")):
        return set()
    runs = [run for run in runs if (run.branch or "HEAD") != branch]
    commits = {str(run.commit) for run in runs}
    if branch == "HEAD":  # detached, so only the commit identifies the checkout
        commits.discard(run_git("rev-parse", "HEAD"))
    commits = {
        commit for commit in commits if run_git("cat-file", "-t", "--end-of-options", commit)
    }
    return {run.run_id for run in runs if run.commit in commits}


def read_commit_parents(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return the parents of the commits of `runs` and of all their ancestors, oldest first."""
    commits = {run.commit for run in runs if run.commit and re.fullmatch("[0-9a-f]+", run.commit)}
    if not commits:
        return {}
    options = ("--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
    lines = run_git("rev-list", *options, stdin="\n".join(commits)).splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def run_git(*arguments: str, stdin: str = "") -> str:
    """Return the output of git with `arguments` and `stdin`, or "" if it is missing or fails."""
    command = ["git", *arguments]
    try:
        return subprocess.check_output(
            command, input=stdin, stderr=subprocess.DEVNULL, text=True, errors="replace"
        ).strip()
    except OSError, ValueError, subprocess.CalledProcessError:
        return ""
