"""Small apps that follow the patterns in Hydra's documentation.

Each calls `record_job`, which saves the job's inputs in the directory $RECORDS and returns a score.
"""

RECORDER_MODULE = """
import argparse, json, os, zlib
from pathlib import Path
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

argparse.ArgumentParser._check_help = lambda *_: None  # for `python train.py` with Hydra 1.3

def record_job(cfg, **extra_fields):
    hydra = HydraConfig.get()
    record = {
        "config": OmegaConf.to_container(cfg, resolve=True, enum_to_str=True),
        "choices": dict(hydra.runtime.choices),
        "overrides": list(hydra.overrides.task),
        "job": [hydra.job.name, hydra.job.num, hydra.job.id, hydra.job.override_dirname],
        "mode": hydra.mode.name,
        "subdir": os.path.basename(hydra.runtime.output_dir),
        "in_output": os.getcwd() == hydra.runtime.output_dir,
        "saved": Path(hydra.runtime.output_dir, ".hydra", "config.yaml").read_text(),
        **extra_fields,
    }
    record["score"] = zlib.crc32(json.dumps(record).encode()) / 2**32
    Path(os.environ["RECORDS"], f"{hydra.job.num}.json").write_text(json.dumps(record))
    return record["score"]
"""

GROUPS = {
    "train.py": """
import hydra
from recorder import record_job

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    return record_job(cfg)

if __name__ == "__main__":
    main()
""",
    "conf/config.yaml": """
defaults: [{model: small}, {model/head: linear}, {optional extra: null}, _self_]
optim: {lr: 0.1, betas: [0.9, 0.99]}
dropped: 1
name: ${model.width}-${seed}
seed: 0
""",
    "conf/model/small.yaml": "width: 8",
    "conf/model/large.yaml": "width: 64\ndepth: 3",
    "conf/model/head/linear.yaml": "units: ${..width}",
}

STRUCTURED = {
    "train.py": """
import enum
from dataclasses import dataclass, field
from typing import Any
import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf
from recorder import record_job

class Kind(enum.Enum):
    FAST = 1
    SLOW = 2

@dataclass
class Sgd:
    lr: float = 0.1

@dataclass
class Adam(Sgd):
    beta: float = 0.9

@dataclass
class Config:
    defaults: list = field(default_factory=lambda: ["_self_", {"optim": MISSING}])
    optim: Any = MISSING
    kind: Kind = Kind.FAST

@hydra.main(version_base=None, config_name="config")
def main(cfg):
    config = OmegaConf.to_object(cfg)
    types = [isinstance(config.optim, Adam), config.kind is Kind.SLOW]
    return {"loss": record_job(cfg, types=types)}

if __name__ == "__main__":
    store = ConfigStore.instance()
    store.store("config", Config)
    store.store("sgd", Sgd, group="optim")
    store.store("adam", Adam, group="optim")
    main()
""",
}

CHDIR = {
    "train.py": """
import os
from pathlib import Path
import hydra
from omegaconf import OmegaConf
from recorder import record_job

OmegaConf.register_new_resolver("times", lambda a, b: a * b)

@hydra.main(version_base="1.3", config_path=".", config_name="settings")
def main(cfg):
    rows = Path(hydra.utils.to_absolute_path(cfg.rows)).read_text()
    Path("copy.txt").write_text(rows)
    return record_job(cfg, rows=rows, variable=os.environ["RANK"])

main()
""",
    "rows.txt": "1,2,3",
    "settings.yaml": """
rows: rows.txt
batch: 2
total: ${times:${batch},4}
number: ${hydra:job.num}
hydra:
  job: {chdir: true, env_set: {RANK: "${hydra.job.num}"}}
  sweep: {subdir: "${hydra.job.override_dirname}"}
""",
}

EXPERIMENTS = {
    "train.py": GROUPS["train.py"],
    "conf/config.yaml": """
defaults: [_self_, {db@source: mysql}, {db@sink: mysql}, {experiment: null}]
rate: 1
hydra: {sweeper: {params: {rate: "1,2"}}}
""",
    "conf/db/mysql.yaml": "port: 3306",
    "conf/db/sqlite.yaml": "port: null",
    "conf/experiment/quick.yaml": """# @package _global_
defaults: [{override /db@sink: sqlite}]
epochs: 1
""",
}

PACKAGE = {
    "lab/__init__.py": "",
    "lab/models.py": "class Line:\n    def __init__(self, slope):\n        self.slope = slope",
    "lab/train.py": """
import hydra
from recorder import record_job
from . import models

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    model = hydra.utils.instantiate(cfg.model)
    return record_job(cfg, slope=model.slope, is_line=isinstance(model, models.Line)), 1.0

if __name__ == "__main__":
    main()
""",
    "lab/conf/config.yaml": "model: {_target_: lab.models.Line, slope: 1}\ntags: []",
}

# The files, the `--app` argument, the overrides and the job count of each app.
EXAMPLE_APPS = {
    "groups": (
        GROUPS,
        "train.py",
        ["model=glob(*)", "optim.lr=1e-3,1", "~dropped", "+new='a,b'"],
        4,
    ),
    "structured": (STRUCTURED, "train.py", ["optim=sgd,adam", "kind=SLOW"], 2),
    "chdir": (CHDIR, "train.py", ["batch=range(1,3)"], 2),
    "experiments": (EXPERIMENTS, "train.py", ["experiment=quick", "db@source=mysql,sqlite"], 4),
    "package": (PACKAGE, "lab.train", ["model.slope=2.5", "tags=[a,b],[]"], 2),
}
