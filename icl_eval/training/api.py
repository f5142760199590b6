"""Trains any kind of network into a checkpoint folder."""

import importlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icl_eval.data.dataset import Dataset
from icl_eval.data.splits import apply_splits
from icl_eval.data.tables import read_json
from icl_eval.models.checkpoint import (
    MANIFEST,
    Manifest,
    hashed,
    hashed_hospitals,
    hashed_patients,
    is_checkpoint,
    save_sketches,
)
from icl_eval.retrieval.vectors import identified
from icl_eval.support.documents import validated
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath, digest
from icl_eval.support.hardware import choose_device
from icl_eval.support.locks import claim_folder
from icl_eval.support.processes import processes
from icl_eval.training.data import TrainingData

# Each module has `SETTINGS`, a TrainSettings class, and `make_task(kind, data, settings) -> Task`.
KINDS = {
    "pathgenic": "pathgenic",
    **dict.fromkeys(
        ("migen", "transformer", "mem-transformer", "att-lstm", "cnn-rnn"), "generators"
    ),
    **dict.fromkeys(("max-pool", "abmil", "dsmil", "clam-sb", "transmil"), "classifiers"),
}
DEFAULT_SPLITS = "70,10,20"
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Trained:
    folder: Path
    best_epoch: int  # The one whose weights the checkpoint holds, from 1.
    epochs: Sequence[Mapping[str, float]]  # Each one's training loss and validation scores.

    def __fspath__(self) -> str:
        return str(self.folder)


def train(kind: str, data: Dataset, *, out: StrPath, **settings: Any) -> Trained:
    """Train on the train split, keeping the epoch that does best on val. Call again to resume."""
    if kind not in KINDS:
        raise InputError(f"'{kind}' cannot be trained. Choose one of: {', '.join(KINDS)}.")
    module = importlib.import_module(f"icl_eval.training.{KINDS[kind]}")
    checked = validated(module.SETTINGS, settings, f"train {kind}")
    device = choose_device(checked.device)
    begun = read_json(Path(out, MANIFEST))["settings"] if is_checkpoint(Path(out)) else {}
    resolved = {
        "device": device,
        "dtype": processes().agreed(checked.dtype or checked.precision_on(device), "precision"),
        "accumulate": checked.accumulate or begun.get("accumulate") or processes().count,
    }
    checked = checked.model_copy(update=resolved)
    data.require_one_feature_set("train")
    data = identified(data)
    if not data.has_splits:
        log.warning("The reports have no splits, so %s are drawn by patient.", DEFAULT_SPLITS)
        cases, _ = apply_splits(list(data.cases), DEFAULT_SPLITS, seed=checked.seed)
        data = replace(data, cases=tuple(cases))
    training = TrainingData.of(data)

    import torch

    from icl_eval.training.loop import run_stages
    from icl_eval.training.resuming import write_manifest

    with claim_folder(Path(out)) as folder:
        torch.manual_seed(checked.seed)
        task = module.make_task(kind, training, checked)
        used = (*training.train, *training.val)
        content = [
            (case.id, case.report, training.vectors[case.id].tobytes().hex()) for case in used
        ]
        manifest = Manifest(
            kind=kind,
            label=task.label,
            feature_width=training.width,
            feature_origin=dict(training.bags.store.origin),
            network=dict(task.description),
            settings=checked.model_dump(mode="json")
            | {"data": digest([digest(each) for each in content])},
            splits={hashed(case.id): case.split for case in data.cases if case.split},
            trained_patients=hashed_patients(training.train),
            trained_hospitals=hashed_hospitals(training.train),
        )
        write_manifest(folder, manifest, module.SETTINGS().model_dump(mode="json"))
        if processes().is_main:
            save_sketches(folder, data.cases)
        progress = run_stages(task, checked, folder)
    return Trained(folder=folder, best_epoch=progress.best_epoch, epochs=progress.epochs)
