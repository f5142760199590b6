"""Turns whatever was given as `model` into models, importing only what each one needs."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl_eval.backbones.custom import Custom, CustomModel
from icl_eval.backbones.protocol import Model, ModelOptions
from icl_eval.models.checkpoint import Checkpoint, is_checkpoint
from icl_eval.plugins import import_attribute, is_import
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

SERVER_PREFIX = "openai:"
ModelSpec = StrPath | Custom
ModelSpecs = ModelSpec | Sequence[ModelSpec] | Mapping[str, ModelSpec] | None


def open_models(
    specs: ModelSpecs, options: ModelOptions, precisions: Mapping[str, Any] | None = None
) -> list[Model]:
    """One model, several, or a mapping from the names that the table should use.

    `precisions` gives, by name, the one that a model takes where `options` leave it the choice.
    """
    models = []
    for name, spec in _named(specs):
        model = _open(spec, name, options)
        usual = (precisions or {}).get(model.name)
        if options.dtype is None and usual not in (None, model.details.get("dtype")):
            model = _open(spec, name, replace(options, dtype=usual))
        models.append(model)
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
        model = CustomModel(spec, options, name=name)
    elif (text := os.fspath(spec)).startswith(SERVER_PREFIX):
        from icl_eval.backbones.server.model import ServerModel

        model = ServerModel(text.removeprefix(SERVER_PREFIX), options)
    elif is_checkpoint(Path(text)):
        model = _trained(text.rstrip("/"), options)
    elif is_import(text) and not Path(text).exists():
        model = CustomModel(import_attribute(text), options, name=text)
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
