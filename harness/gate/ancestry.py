"""Orders checks by the ancestry of their commits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SHORT_HASH_LENGTH = 8

# The parents of each commit in the repository. Parents precede their children.
Parents = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Checkpoint:
    """The state of the repository at one check."""

    commit: str | None
    branch: str | None
    is_dirty: bool
    timestamp_ms: int

    @property
    def label(self) -> str:
        if not self.commit:
            return "no commit"
        return self.commit[:SHORT_HASH_LENGTH] + ("+" if self.is_dirty else "")


def find_predecessors(checks: Sequence[Checkpoint], parents: Parents) -> dict[int, int | None]:
    """Map each index of `checks`, which are oldest first, to that of the check it is compared with.

    That is the previous check at the same commit, or else at the nearest first parent that has a
    check, so that the changes of a merged branch are attributed to the merge. If `parents` lacks
    the commits, as in a shallow clone, it is the previous check on the same branch.

    In the result, each check follows its predecessor.
    """
    indices_by_commit = defaultdict[str | None, list[int]](list)
    for index, check in enumerate(checks):
        indices_by_commit[check.commit].append(index)

    ancestor_checks: dict[str | None, int | None] = {}  # at the commit's ancestors
    nearest_checks: dict[str, int | None] = {}  # at the commit or its ancestors
    for commit, commit_parents in parents.items():
        candidates = map(nearest_checks.get, commit_parents)
        ancestor_checks[commit] = next((i for i in candidates if i is not None), None)
        # A clean check is preferred, since uncommitted changes may have been discarded.
        nearest_checks[commit] = max(
            indices_by_commit[commit],
            key=lambda i: (not checks[i].is_dirty, i),
            default=ancestor_checks[commit],
        )

    predecessors: dict[int, int | None] = {}
    latest_by_branch: dict[str | None, int] = {}
    for index, check in enumerate(checks):
        same_commit_indices = [
            i
            for i in indices_by_commit[check.commit]
            if i < index and checks[i].is_dirty <= check.is_dirty
        ]
        predecessor = ancestor_checks.get(check.commit)
        if check.commit and same_commit_indices:
            predecessor = same_commit_indices[-1]
        elif predecessor is None and check.branch in latest_by_branch:
            previous = latest_by_branch[check.branch]
            # If both commits have known parents, the previous check is not an ancestor.
            if not all(parents.get(str(checks[i].commit)) for i in (previous, index)):
                predecessor = previous
        predecessors[index] = predecessor
        latest_by_branch[check.branch] = index
    return _sort_topologically(predecessors)


def _sort_topologically(predecessors: Mapping[int, int | None]) -> dict[int, int | None]:
    """Order `predecessors` so that ancestors are first, and break any cycle.

    An old commit may have been checked after its descendants.
    """
    ordered: dict[int, int | None] = {}
    for start in predecessors:
        chain: dict[int, int | None] = {}
        index: int | None = start
        while index is not None and index not in ordered:
            chain[index] = None if predecessors[index] in chain else predecessors[index]
            index = chain[index]
        ordered |= reversed(chain.items())
    return ordered
