"""Prints constraints that hold each requirement in pyproject.toml at its lower bound."""

import re
import tomllib
from pathlib import Path

document = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
project = document["project"]
groups = [
    document["build-system"]["requires"],
    project["dependencies"],
    *project["optional-dependencies"].values(),
]
for group in groups:
    for requirement in group:
        if bound := re.match(r"([\w.-]+)>=([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
