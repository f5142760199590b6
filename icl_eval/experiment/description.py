"""A whole experiment as plain values: a YAML file, command-line options, or both."""

from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from icl_eval.data.dataset import Dataset, load_dataset
from icl_eval.experiment.result import Result
from icl_eval.experiment.runner import evaluate
from icl_eval.experiment.settings import Settings
from icl_eval.plugins import is_import
from icl_eval.support.documents import Several, Text, read_yaml, validated
from icl_eval.support.files import StrPath

PATHS = ("reports", "slides", "features", "out", "predictions", "vocabulary", "labels")
NAMES_OR_PATHS = ("splits", "index", "encoder", "prompt", "model", "context_model", "ner")
# A run's config.yaml is an experiment file with these records added.
RECORDS = (
    *("format_version", "query_ids", "recipe", "feature_origin"),
    *("models", "templates", "arms", "versions"),
)


class Experiment(Settings):
    reports: Path
    slides: Path | None = None
    features: Path | None = None
    splits: tuple[NonNegativeInt | float, ...] | Text | None = None
    split_seed: NonNegativeInt | None = None  # By default, `seed`.
    model: Several[Text] = ()
    context_model: Text | None = None
    out: Path | None = None

    def dataset(self) -> Dataset:
        return load_dataset(
            self.reports,
            slides=self.slides,
            features=self.features,
            splits=self.splits,
            seed=self.seed if self.split_seed is None else self.split_seed,
        )

    def arguments(self) -> dict[str, Any]:
        """For `evaluate` and `dry_run`."""
        return self.model_dump(include={*Settings.model_fields, "model", "context_model", "out"})


def describe_experiment(source: StrPath, **overrides: Any) -> Experiment:
    """`source` is an experiment file, whose settings `overrides` replace, or the reports."""
    path = Path(source)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return validated(Experiment, {"reports": path, **overrides}, "Options")
    values = {str(name).replace("-", "_"): value for name, value in read_yaml(path).items()}
    if "format_version" in values:
        values = {name: v for name, v in values.items() if name not in RECORDS} | {"out": "."}
    for name in values.keys() & {*PATHS, *NAMES_OR_PATHS}:
        values[name] = _beside(path.parent, values[name], always=name in PATHS)
    given = {name: value for name, value in values.items() if value is not None}
    return validated(Experiment, given | overrides, path)


def run_experiment(file: StrPath, **overrides: Any) -> Result:
    experiment = describe_experiment(file, **overrides)
    return evaluate(experiment.dataset(), **experiment.arguments())


def _beside(folder: Path, value: Any, *, always: bool) -> Any:
    """Paths in an experiment file start from its folder, wherever it is run from."""
    if isinstance(value, list):
        return [_beside(folder, item, always=always) for item in value]
    if not isinstance(value, str):
        return value
    path = folder / Path(value).expanduser()
    return str(path) if (always and not is_import(value)) or path.exists() else value
