"""Finds how a checkpoint must be built: from its config, and the recipes in index/."""

import json
import logging
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from icl_eval.slides.recipe import Marks, NetworkRecipe, TileRecipe
from icl_eval.support.documents import read_yaml, validated
from icl_eval.support.errors import InputError, first_line
from icl_eval.support.files import find_shipped
from icl_eval.support.hub import ModelSource

# timm reads its arguments from `model_args` alone. Some configs, UNI's first, list them beside it.
LOOSE_ARGUMENTS = {
    *("img_size", "patch_size", "embed_dim", "depth", "num_heads", "mlp_ratio", "init_values"),
    *("reg_tokens", "no_embed_class", "dynamic_img_size"),
}
log = logging.getLogger(__name__)


def network_recipe(source: ModelSource, stated: NetworkRecipe | None) -> NetworkRecipe:
    """`stated` is the index recipe's. Empty, if the checkpoint's files say everything."""
    config = read_config(source)
    recipe = stated
    # One published encoder is never built by another's recipe. A user's own recipe always holds.
    if stated in (None, *_published().values()) and (name := _recognise(source, config)):
        recipe = _published()[name]
        if name != source.name:
            log.info("%s is built as %s is.", source.name, name)
    recipe = recipe or NetworkRecipe()
    if not is_timm(config):
        return recipe
    loose = config.keys() & LOOSE_ARGUMENTS - (config.get("model_args") or {}).keys()
    arguments = {name: config[name] for name in loose} | recipe.arguments
    return recipe.model_copy(update={"arguments": arguments})


def read_config(source: ModelSource) -> dict[str, Any]:
    try:
        return dict(json.loads(source.config_file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise refusal(source, f"its config is damaged: {first_line(error)}") from error


def is_timm(config: Mapping[str, Any]) -> bool:
    return "architecture" in config and config.get("model_type", "timm_wrapper") == "timm_wrapper"


def refusal(source: ModelSource, reason: str, fix: str | None = None) -> InputError:
    fix = fix or "Give --encoder a transformers or timm vision model, or your own encoder."
    return InputError(f"{source.name} cannot be used as a tile encoder ({reason}). {fix}")


@cache
def _published() -> dict[str, NetworkRecipe]:
    """By hub id, the shipped recipes that add something to their checkpoint's files."""
    files = sorted(find_shipped("index", "default", ".yaml").parent.glob("*.yaml"))
    recipes = [validated(TileRecipe, read_yaml(file).get("tiles", {}), file) for file in files]
    return {recipe.encoder: recipe.network for recipe in recipes if recipe.network}


def _recognise(source: ModelSource, config: Mapping[str, Any]) -> str | None:
    """A hub model by its id. A folder by what it holds, or failing that by its name."""
    marks = {name: recipe.known_by for name, recipe in _published().items()}
    ids = {id_: name for name, known in marks.items() for id_ in (name, *known.names)}
    if not source.is_local:
        return next((ids[id_] for id_ in ids if id_.casefold() == source.name.casefold()), None)
    if alike := [name for name, known in marks.items() if _has_marks(source, config, known)]:
        return max(alike, key=lambda name: len(marks[name].weights))
    named = (ids[id_] for id_ in ids if _is_named_for(Path(source.name), id_))
    return next((name for name in named if is_timm(marks[name].config) == is_timm(config)), None)


def _has_marks(source: ModelSource, config: Mapping[str, Any], marks: Marks) -> bool:
    if not marks.weights or not _holds(config, marks.config):
        return False
    from transformers.modeling_utils import load_state_dict

    folder = source.config_file.parent
    files = list(folder.glob("model*.safetensors")) or folder.glob("pytorch_model*.bin")
    try:
        weights = {k: v for f in files for k, v in load_state_dict(f, map_location="meta").items()}
    except Exception as error:  # Each format has errors of its own.
        raise refusal(source, first_line(error), "Download it again.") from error
    return all(
        name in weights and weights[name].shape[: len(start)] == start
        for name, start in marks.weights.items()
    )


def _holds(found: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return bool(found == wanted)
    return isinstance(found, dict) and all(_holds(found.get(k), v) for k, v in wanted.items())


def _is_named_for(folder: Path, hub_id: str) -> bool:
    """As `git clone` or the hub's cache would name it, whatever the case and punctuation."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    folder = folder.absolute()
    if folder.parent.name == "snapshots":
        folder = folder.parents[1]
    return plain(folder.name.removeprefix("models--")) in map(plain, (hub_id, Path(hub_id).name))
