"""Turns whatever was given as `model` into models, importing only what each one needs."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from icl_eval.backbones.custom import Custom, CustomModel, import_attribute
from icl_eval.backbones.protocol import Model, ModelOptions
from icl_eval.models.checkpoint import Checkpoint, is_checkpoint
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

SERVER_PREFIX = "openai:"
ModelSpec = StrPath | Custom
ModelSpecs = ModelSpec | Sequence[ModelSpec] | Mapping[str, ModelSpec] | None


def open_models(specs: ModelSpecs, options: ModelOptions) -> list[Model]:
    """One model, several, or a mapping from the names that the table should use."""
    named = _named(specs)
    models = [_open(spec, name, options) for name, spec in named]
    for name, times in Counter(model.name for model in models).items():
        if times > 1:
            raise InputError(
                f"Two models are called '{name}'. Name them: model={{'a': f, 'b': g}}."
            )
    return models


def find_checkpoints(specs: ModelSpecs) -> list[Checkpoint]:
    """Those among `specs` that `train` wrote, without importing torch."""
    paths = (Path(spec) for _, spec in _named(specs) if isinstance(spec, str | os.PathLike))
    return [Checkpoint.open(path) for path in paths if is_checkpoint(path)]


def _named(specs: ModelSpecs) -> list[tuple[str | None, ModelSpec]]:
    if isinstance(specs, Mapping):
        return list(specs.items())
    if isinstance(specs, Sequence) and not isinstance(specs, str):
        return [(None, spec) for place, spec in enumerate(specs) if spec not in specs[:place]]
    return [] if specs is None else [(None, specs)]


def _open(spec: ModelSpec, name: str | None, options: ModelOptions) -> Model:
    model: Model
    if not isinstance(spec, str | os.PathLike):
        model = CustomModel(spec, name=name)
    elif (text := os.fspath(spec)).startswith(SERVER_PREFIX):
        from icl_eval.backbones.server.model import ServerModel

        model = ServerModel(text.removeprefix(SERVER_PREFIX), options)
    elif is_checkpoint(Path(text)):
        model = _trained(text.rstrip("/"), options)
    elif re.fullmatch(r"[\w.]+:[\w.]+", text) and not Path(text).exists():
        model = CustomModel(import_attribute(text), name=text)
    else:
        from icl_eval.backbones.local.model import LocalModel  # torch takes seconds to import.

        model = LocalModel(text.rstrip("/"), options)
    model.name = name or model.name
    return model


def _trained(name: str, options: ModelOptions) -> Model:
    checkpoint = Checkpoint.open(Path(name))
    if checkpoint.manifest.kind == "pathgenic":
        from icl_eval.backbones.trained.pathgenic import PathGenIC

        return PathGenIC(name, checkpoint, options)
    from icl_eval.backbones.trained.networks import open_network

    return open_network(name, checkpoint, options)
