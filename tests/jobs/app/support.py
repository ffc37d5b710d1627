import textwrap

RUN_APP = ("run", "--app", "train.py")
APP_TEMPLATE = """
import os, time, hydra
from pathlib import Path
{header}

@hydra.main(version_base=None, config_path='.', config_name='config')
def main(cfg):
{body}

if __name__ == '__main__':
    main()
"""


def write_app(project, body, config, header=""):
    """Write train.py, whose Hydra function has `body` and follows `header`, and its `config`."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    project.write_file("config.yaml", config)
    project.write_file("train.py", APP_TEMPLATE.format(header=header, body=body))
