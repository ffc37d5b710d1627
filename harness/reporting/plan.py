"""The output that precedes a sweep: how each dataset was read, and the number of jobs."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from harness.analysis.settings import group_by
from harness.core.dataset import Dataset, RanksOn, Role, SplitInfo, Splits
from harness.reporting.renderers.terminal import print_blocks, print_wrapped
from harness.reporting.sections.findings import build_finding_item
from harness.utils.formatting import format_count

MAX_FEATURE_NAMES = 24  # for each role
MAX_NON_FEATURE_NAMES = 48
MAX_DATASETS = 50
MAX_DATASETS_WITH_ROLES = 3  # except in a dry run
_OVERRIDES_HINT = (
    "To change these: dataset.task=, dataset.categorical=[A,B], dataset.drop=[A], "
    "dataset.keep=[A], dataset.text=[A], dataset.groups=A, dataset.time=A"
)


def print_datasets(
    split_datasets: Sequence[tuple[Dataset, Splits]],
    generated_names: Container[str],
    console: Console,
    redact: Callable[[str], str],
    with_findings: bool,
) -> None:
    """Describe each of `split_datasets`, with column roles unless it is in `generated_names`."""
    inferred_names = {each.name for each, _ in split_datasets if each.name not in generated_names}
    omits_roles = len(inferred_names) > MAX_DATASETS_WITH_ROLES and not with_findings
    described_ids: set[int] = set()
    previous_title = Text()
    for dataset, splits in split_datasets[:MAX_DATASETS]:
        is_new = id(dataset) not in described_ids
        described_ids.add(id(dataset))
        summary = redact(_describe_dataset(dataset, splits.info))
        title = Text.assemble((dataset.name, "bold"), f": {summary}")
        if is_new or title != previous_title:  # splits that differ only in the seed have one title
            print_wrapped(title, console, console.width)
        previous_title = title
        findings = list(splits.findings)
        if is_new:
            findings[:0] = dataset.findings
            if dataset.name in inferred_names and not omits_roles:
                _print_indented(map(redact, _iter_role_lines(dataset)), console)
            _print_indented(map(redact, dataset.notes), console)
        if with_findings:
            redacted = [replace(finding, message=redact(finding.message)) for finding in findings]
            print_blocks(list(map(build_finding_item, redacted)), console, 2)
    if len(split_datasets) > MAX_DATASETS:
        console.print(f"... and {len(split_datasets) - MAX_DATASETS:,} more datasets or splits")
    if omits_roles:
        console.print("--dry-run shows how each column was read.", style="dim")


def print_plan(
    name: str,
    job_count: int,
    pending_count: int,
    search_count: int,
    trial_count: int,
    worker_count: int | None,
    notes: Iterable[str],
    console: Console,
) -> None:
    """Print the size of a sweep of experiment `name`, in which `pending_count` jobs must run."""
    parts = []
    if job_count:
        jobs = format_count(job_count, "job")
        parts.append(f"{jobs}: {pending_count:,} to run, {job_count - pending_count:,} reused")
    if search_count:
        noun = "searches" if search_count > 1 else "search"
        parts.append(f"up to {format_count(trial_count, 'trial')} in {search_count} {noun}")
    summary = "; ".join(parts)
    if worker_count and (pending_count or trial_count):
        summary += f", on {format_count(worker_count, 'worker')}"
    console.print(Text.assemble("Experiment ", (name, "bold"), f", {summary}"))
    _print_indented(notes, console)


def _describe_dataset(dataset: Dataset, split_info: SplitInfo) -> str:
    row_count, feature_count = dataset.features.shape
    shape = f"{format_count(row_count, 'row')}, {format_count(feature_count, 'feature')}"
    if split_info.ranks_on is RanksOn.ALL:
        return f"{shape}; all rows, no target"
    task = f"{dataset.task} of {dataset.target}"
    if dataset.classes:
        task += f", {len(dataset.classes)} classes"
    if dataset.positive_index is not None:
        task += f", positive {dataset.classes[dataset.positive_index]}"
    counts = {"fold": split_info.fold_count, "test row": split_info.test_row_count}
    split = ", ".join(format_count(count, noun) for noun, count in counts.items() if count)
    return f"{shape}; {task}; {split or 'no rows held out'}"


def _iter_role_lines(dataset: Dataset) -> Iterator[str]:
    columns_by_role = group_by(dataset.columns, lambda column: column.role)
    for role in Role:
        if role is Role.TARGET or role not in columns_by_role:
            continue
        columns = columns_by_role[role]
        label = "id, not used" if role is Role.ID else role.value
        common_reason = ""
        if len(columns) > 1 and len({column.reason for column in columns}) == 1:
            common_reason = columns[0].reason
        if common_reason:
            label += f" ({common_reason})"
        names = [
            column.name if column.reason == common_reason else f"{column.name} ({column.reason})"
            for column in columns
        ]
        max_names = MAX_FEATURE_NAMES if role.is_feature else MAX_NON_FEATURE_NAMES
        line = f"{label}: {', '.join(names[:max_names])}"
        if len(names) > max_names:
            line += f" and {len(names) - max_names:,} more"
        yield line
    yield _OVERRIDES_HINT


def _print_indented(lines: Iterable[str], console: Console) -> None:
    for line in lines:
        print_wrapped(Text(line), console, console.width, 2)
