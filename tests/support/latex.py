"""Compiles LaTeX with pdflatex."""

import shutil
import subprocess

import pytest


def compile_latex(path):
    """Assert that `path` compiles, and return the log. Skip the test without pdflatex."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed (Debian: texlive-latex-recommended)")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", path.name]
    process = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout
