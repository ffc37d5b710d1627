# Fails a pull request that makes a job of experiments/ci.yaml worse than its baseline.
name: Model quality

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      # harness is on no package index, where its name belongs to another project.
      # A fork's pull request gets no repository variables, so name it in requirements.txt.
      - name: Install the project's requirements, and harness
        env:
          HARNESS_SOURCE: ${{ vars.HARNESS_SOURCE }}
        run: |
          packages=()
          if [ -f requirements.txt ]; then packages+=(-r requirements.txt); fi
          if grep -qs '^\[project\]' pyproject.toml; then packages+=(-e .); fi
          if ! grep -qsE '^[^#]*\bharness(\[[a-z, ]*\])? *@' requirements.txt pyproject.toml; then
            if [ -z "$HARNESS_SOURCE" ]; then
              echo "::error::Add this line to requirements.txt: harness @ git+https://HOST/OWNER/REPO@COMMIT"
              exit 1
            fi
            packages+=("harness @ $HARNESS_SOURCE")
          fi
          python -m pip install "${packages[@]}"
      - name: Refit, and compare with the baseline
        run: harness check experiment=ci --junit harness-junit.xml --markdown harness-comment.md
      # Not mlruns/: anyone who can read the repository could download its models.
      - name: Write the report
        if: ${{ !cancelled() }}
        run: harness compare --html harness-report.html
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: harness-check
          path: |
            harness-junit.xml
            harness-comment.md
            harness-report.html
