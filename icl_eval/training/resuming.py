"""Decides whether a checkpoint folder holds the same training, which may then be resumed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icl_eval.data.tables import read_json
from icl_eval.models.checkpoint import MANIFEST, WEIGHTS, Manifest
from icl_eval.prompting.template import NAMED_NOTES, Template
from icl_eval.support.errors import InputError
from icl_eval.support.files import write_text
from icl_eval.support.processes import processes
from icl_eval.training import state

MAY_CHANGE = ("epochs", "patience", "device", "gradient_checkpointing", "example_weight")
TOO_LONG_TO_SHOW = ("splits", "patients", "hospitals", "data", "labels", "categories", "network")


def write_manifest(folder: Path, manifest: Manifest, defaults: Mapping[str, Any]) -> None:
    """Refuses to replace another training's work, unless it never got past its first stage.

    A setting that is newer than the folder counts as having had its default.
    """
    has_weights, change = (folder / WEIGHTS).exists(), None
    if (folder / MANIFEST).exists():
        saved = read_json(folder / MANIFEST)
        saved["settings"] = {**defaults, **saved["settings"]}
        change = _first_change(saved, manifest.model_dump(mode="json"))
    elif has_weights:
        raise InputError(f"{folder} holds another model's weights. Give another --out.")
    if has_weights and not (folder / state.TRAINING_FOLDER).is_dir():
        raise InputError(
            f"{folder} cannot be resumed without its {state.TRAINING_FOLDER}/ folder, and starting "
            "again would overwrite its weights. Give another --out."
        )
    if change and (has_weights or state.has_begun(folder)):
        raise InputError(
            f"{folder} was trained with {change}. "
            "Finished work is never overwritten: give another --out."
        )
    processes().wait()  # Every process has read the folder before any writes to it.
    if processes().is_main:
        if change:
            state.discard_first_stage(folder)
        write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))
    processes().wait()


def _prompts(network: dict[str, Any]) -> dict[str, Any]:
    """A template is known by the prompts that it makes, so a new release's wording may resume."""
    if "prompt" not in network:
        return {}
    template = Template(network["prompt"], name="", where="The checkpoint's prompt")
    return {"prompt": [template.probe(0), template.probe(2, context=NAMED_NOTES)]}


def _first_change(*manifests: dict[str, Any]) -> str | None:
    saved, given = (
        {
            "kind": each["kind"],
            "splits": each["splits"],
            "patients": each["trained_patients"],
            "hospitals": each["trained_hospitals"],
            **each["settings"],
            **{name: each["network"].get(name) for name in ("labels", "categories")},
            # A generator's design only repeats its settings.
            "network": each["network"] | _prompts(each["network"]) | {"design": None},
        }
        for each in manifests
    )
    for name, value in given.items():
        if name not in MAY_CHANGE and saved.get(name) != value:
            shown = f"{name} = {saved.get(name)}, not {value}"
            return f"other {name}" if name in TOO_LONG_TO_SHOW else shown
    return None
