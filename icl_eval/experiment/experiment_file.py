"""Reads an experiment from a YAML file, command-line options, or both."""

from pathlib import Path
from typing import Any

from icl_eval.data.dataset import Dataset, load_dataset
from icl_eval.data.feature_sets import split_name
from icl_eval.experiment.runner import evaluate
from icl_eval.experiment.settings import Experiment, Settings
from icl_eval.plugins import is_import, search_for_parts
from icl_eval.report.result import Result
from icl_eval.runs.folder import RunFolder
from icl_eval.support.documents import read_yaml, validated
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath


def run_experiment(file: StrPath, **overrides: Any) -> Result:
    data, arguments = read_experiment(file, **overrides)
    return evaluate(data, **arguments)


def read_experiment(source: StrPath, **overrides: Any) -> tuple[Dataset, dict[str, Any]]:
    """The arguments of `evaluate` and `dry_run`.

    `source` is an experiment file, whose settings `overrides` replace, or the reports.
    """
    path = Path(source)
    is_file = path.suffix.lower() in (".yaml", ".yml")
    values = _read(path) if is_file else {"reports": path}
    asked = validated(Experiment, values | overrides, path if is_file else "Options")
    if asked.reports is None:
        raise InputError(
            f"{path}: 'reports' is missing. Add a line such as `reports: reports.csv`."
        )
    data = load_dataset(
        asked.reports,
        slides=asked.slides,
        features=asked.features,
        splits=asked.splits,
        seed=asked.seed if asked.split_seed is None else asked.split_seed,
    )
    names = [*Settings.model_fields, "model", "context_model", "out"]
    return data, {name: getattr(asked, name) for name in names}


def _read(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in read_yaml(path).items():
        if (name := str(key).replace("-", "_")) in values:
            raise InputError(f"{path} gives '{name}' twice. Keep one; several values go in a list.")
        values[name] = value
    if "format_version" in values:
        values = RunFolder(path.parent).read_config(path).settings | {"out": "."}
    search_for_parts(path.absolute().parent)
    for name, about in Experiment.about().items():
        if about.path and name in values:
            values[name] = _beside(path.parent, values[name], always=about.path == "always")
    return {name: value for name, value in values.items() if value is not None}


def _beside(folder: Path, value: Any, *, always: bool) -> Any:
    """Paths in an experiment file start from its folder, wherever it is run from."""
    if isinstance(value, list):
        return [_beside(folder, item, always=always) for item in value]
    if isinstance(value, dict):
        return {name: _beside(folder, item, always=always) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if (path := folder / Path(value).expanduser()).exists():
        return str(path)
    name, rest = split_name(value)
    if name is not None:
        return f"{name}={_beside(folder, rest, always=always)}"
    return str(path) if always and not is_import(value) else value
