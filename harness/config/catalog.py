"""Locate config options and experiments. It imports no library, so that `list` starts quickly."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from harness.core.errors import InputError, suggest_choice

JOB_GROUPS = ("dataset", "algorithm", "preprocess", "split")
GROUPS = (*JOB_GROUPS, "grid", "executor", "search")
LISTABLE_GROUPS = (*GROUPS, "metric", "experiment")


@dataclass(frozen=True)
class Catalog:
    """The directories of YAML files. The user's take precedence over the packaged ones."""

    config_directories: tuple[Path, ...]
    experiment_directories: tuple[Path, ...]
    project_directories: tuple[Path, ...]  # import roots of the user's modules

    @classmethod
    def discover(cls, config_dir: str | Path | None = None) -> Catalog:
        """Return the catalog of `config_dir`, the working directory and the package."""
        configs = [Path.cwd() / "conf", Path(str(resources.files("harness.conf")))]
        experiments = [
            Path.cwd() / "experiments",
            Path(str(resources.files("harness.experiments"))),
        ]
        projects = [Path.cwd()]
        if config_dir is not None:
            directory = Path(config_dir).resolve()
            if not directory.is_dir():
                raise InputError(
                    f"--config-dir {config_dir} is not a directory.", code="not-a-directory"
                )
            configs.insert(0, directory)
            experiments[:0] = [directory / "experiments", directory.parent / "experiments"]
            projects.append(directory.parent)
        return cls(tuple(configs), tuple(experiments), tuple(dict.fromkeys(projects)))

    def list_options(self, group: str) -> dict[str, Path]:
        """Return the path of each option of `group`, sorted by name."""
        if group not in LISTABLE_GROUPS:
            hint = suggest_choice(group, LISTABLE_GROUPS)
            raise InputError(f"There is no group '{group}'. {hint}", code="unknown-group")
        directories = [directory / group for directory in self.config_directories]
        if group == "experiment":
            directories = list(self.experiment_directories)
        paths = {
            path.relative_to(directory).with_suffix("").as_posix(): path
            for directory in reversed(directories)
            for path in directory.rglob("*.yaml")
            # The `conf` tree of an app in the experiments directory holds no experiments.
            if group != "experiment" or "conf" not in path.relative_to(directory).parts[1:-1]
        }
        return dict(sorted(paths.items()))

    def get_option_path(self, group: str, option: object) -> Path:
        """Return the file that defines `option` of `group`."""
        paths = self.list_options(group)
        if str(option) not in paths:
            hint = suggest_choice(option, paths)
            raise InputError(f"There is no {group} '{option}'. {hint}", code="unknown-option")
        return paths[str(option)]


def read_description(path: Path) -> str:
    """Return the `description` of the experiment at `path`, or the comment on its first line."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for line in lines:
        if line.startswith("description:"):
            return line.removeprefix("description:").strip().strip("\"'")
    if lines and lines[0].startswith("#") and "@package" not in lines[0]:
        return lines[0].lstrip("# ")
    return ""
