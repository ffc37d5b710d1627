"""Run the commands and examples in the docs.

A `console` block's harness commands are run in order. A block that starts with a comment naming a
file is written to that file, and one that starts with `import harness` or `from pathlib` is run.
"""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import harness
from harness.cli import main
from harness.data.options import OPTION_KEYS
from harness.inspection.plots import PLOT_NAMES
from tests.support.latex import compile_latex

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
CHURN = "run --data churn.csv --target Churn algorithm=dummy,logistic"
# The commands that each page assumes were run. The studies have their own test.
SETUP_COMMANDS = {
    "README.md": [],
    "algorithms.md": [],
    "apps.md": [],
    "benchmarks.md": [],
    "best-model.md": [],
    "ci.md": ["init"],
    "clusters.md": [],
    "comparing.md": [CHURN],
    "extending.md": [],
    "models.md": [CHURN],
    "monitoring.md": [CHURN],
    "report.md": [CHURN],
    "sweeps.md": [],
    "your-data.md": [],
}


def list_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def write_churn():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "customerID": [f"C-{number:04}" for number in random.permutation(300)],
            "tenure": random.integers(1, 72, 300),
            "Contract": random.choice(["Monthly", "Yearly"], 300),
            "MonthlyCharges": random.uniform(20, 110, 300).round(2),
        }
    )
    table.head(9).to_csv("new-customers.csv", index=False)
    has_churned = random.normal(table["tenure"], 20) < 25
    table = table.assign(Churn=np.where(has_churned, "Yes", "No"))
    table.to_csv("churn.csv", index=False)
    table.eval("MonthlyCharges = MonthlyCharges + 0.001").to_csv("last-month.csv", index=False)


@pytest.mark.parametrize("page", SETUP_COMMANDS)
def test_page_commands_succeed(project, page, capsys):
    write_churn()
    for command in SETUP_COMMANDS[page]:
        assert main(command.split()) == 0
    command_count = 0
    for language, text in list_code_blocks(page):
        if file_comment := re.match(r"[#%] (\S+\.(yaml|py|tex))\n", text):
            project.write_file(file_comment[1], text)
        elif (
            text.startswith(("import harness", "from pathlib")) and "from dask_" not in text
        ):  # needs a cluster
            exec(text, {})
        elif language == "console":
            for line in re.findall(r"^\$ (?:\./with-env )?harness (.*)", text, re.M):
                command, _, file = line.partition(" > ")
                capsys.readouterr()
                assert main(shlex.split(command, comments=True)) == 0, line
                if file:
                    project.write_file(file, capsys.readouterr().out)
                command_count += 1
    assert command_count
    for file in project.directory.glob("paper.tex"):
        compile_latex(file)
        assert "Warning" not in compile_latex(file)


def test_setup_covers_pages_with_commands():
    with_commands = {page for page in PAGES if "console" in dict(list_code_blocks(page))}
    assert with_commands - {"studies.md"} == set(SETUP_COMMANDS)


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_config_reference_lists_plots():
    assert [name for name in PLOT_NAMES if f"`{name}`" not in PAGES["config.md"].read_text()] == []


def test_config_reference_lists_keys():
    root = yaml.safe_load((ROOT / "conf/harness_root.yaml").read_text())
    keys = [f"dataset.{key}" for key in OPTION_KEYS] + list(root.keys() - {"defaults", "check"})
    for group in ("executor", "preprocess", "search", "split"):
        for file in ROOT.glob(f"conf/{group}/*.yaml"):
            keys += [f"{group}.{key}" for key in yaml.safe_load(file.read_text())]
    missing = {key for key in keys if f"`{key}`" not in PAGES["config.md"].read_text()}
    assert missing == {"split.method"}  # set by choosing an option


def test_readme_links_all_pages():
    readme = PAGES["README.md"].read_text()
    assert [page for page in PAGES if f"](docs/{page})" not in readme] == ["README.md"]


@pytest.mark.parametrize("verb", [name for name in harness.__all__ if name.islower()])
def test_api_reference_lists_parameters(verb):
    section = PAGES["api.md"].read_text().partition(f"\n## {verb}\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.M))
    parameters = inspect.signature(getattr(harness, verb)).parameters.keys() - {"quiet"}

    assert parameters <= set(re.findall(r"`(\w+)`", first_cells))
