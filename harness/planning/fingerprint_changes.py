"""Describe how the fingerprint inputs of two jobs differ."""

from collections.abc import Mapping

DESCRIPTION_BY_KEY = {
    "data": "the data changed",
    "splits": "the splits changed",
    "harness": "harness itself changed",
    "preprocess:source": "the columns that the pipeline receives changed",
    "blend:members": "the blend has other members",
    "blend:metric": "the metric that weighs the blend changed",
    "threshold:metric": "the metric that tunes the threshold changed",
}


def describe_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Return one phrase for each difference between the inputs `before` and `after`."""
    changed_keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    descriptions = []
    for key in changed_keys:
        kind, _, name = key.partition(":")
        if kind == "code":
            descriptions.append(f"the module {name} changed")
        elif kind == "file":
            descriptions.append(f"{name} changed")
        elif kind == "package":
            if name not in changed_keys and key in before:
                descriptions.append(f"the package {name} changed, though its version did not")
        elif key != "splits" or "data" not in changed_keys:  # new data implies new splits
            versions = f"{key} went from {before.get(key, 'unused')} to {after.get(key, 'unused')}"
            descriptions.append(DESCRIPTION_BY_KEY.get(key, versions))
    return descriptions
