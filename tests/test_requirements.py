"""The package imports nothing that pyproject.toml leaves to chance."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Where each extra's packages may be imported.
EXTRAS = {
    "curate": "icl_eval/curation",
    "meteor": "icl_eval/metrics/text/meteor_jar.py",
    "server": "icl_eval/backbones/server",
    "timm": "icl_eval/slides/encoders",
}


def names(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", each)[0]).lower() for each in requirements}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared_by_the_package_or_by_its_own_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    providers, undeclared = packages_distributions(), []
    for file in (ROOT / "icl_eval").rglob("*.py"):
        declared = names(project["dependencies"])
        for extra, home in EXTRAS.items():
            if file.is_relative_to(ROOT / home):
                declared |= names(project["optional-dependencies"][extra])
        undeclared += [
            f"{file.relative_to(ROOT)} imports {module}"
            for module in set(imported(file)) - sys.stdlib_module_names - {"icl_eval"}
            if not declared & names(providers.get(module, [module]))
        ]
    assert undeclared == []
