"""What training keeps in a checkpoint folder: the best weights, and the state to resume from."""

import json
import shutil
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from icl_eval.models.checkpoint import WEIGHTS
from icl_eval.support.files import replacing, write_text

TRAINING_FOLDER = "training"
FIRST_STAGE = Path(TRAINING_FOLDER, "first-stage")


@dataclass(slots=True, kw_only=True)
class Progress:
    step: int = 0
    losses: list[float] = field(default_factory=list)  # One for each step.
    epochs: list[dict[str, float]] = field(default_factory=list)  # Loss, then validation scores.
    best_epoch: int = 0  # From 1.
    scaler: dict[str, Any] = field(default_factory=dict)  # float16's loss scale.


def own_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Trained parameters and buffers; a frozen base model is loaded from its own source."""
    parameters = network.named_parameters(remove_duplicate=False)
    frozen = {name for name, parameter in parameters if not parameter.requires_grad}
    return {name: value for name, value in network.state_dict().items() if name not in frozen}


def save_weights(folder: Path, network: torch.nn.Module) -> None:
    _save(folder / WEIGHTS, own_weights(network), {})


def save_state(
    folder: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: Progress
) -> None:
    tensors = {f"network/{name}": value for name, value in own_weights(network).items()}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value for name, value in moments.items()}
    _save(_state_file(folder), tensors, {"progress": json.dumps(asdict(progress))})


def has_begun(folder: Path) -> bool:
    return _state_file(folder).exists()


def discard_first_stage(folder: Path) -> None:
    shutil.rmtree(folder / FIRST_STAGE, ignore_errors=True)


def load_state(
    folder: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> Progress:
    if not has_begun(folder):
        return Progress()
    groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    with safe_open(_state_file(folder), framework="pt") as file:
        progress = Progress(**json.loads(file.metadata()["progress"]))
        for key in file.keys():  # noqa: SIM118  It is not a mapping.
            group, _, name = key.partition("/")
            groups[group][name] = file.get_tensor(key).clone()
    network.load_state_dict(groups.pop("network"), strict=False)
    moments = {int(number): values for number, values in groups.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    return progress


def save_curve(folder: Path, progress: Progress) -> None:
    history = {
        "best_epoch": progress.best_epoch,
        "epochs": progress.epochs,
        "losses": progress.losses,
    }
    write_text(folder / TRAINING_FOLDER / "history.json", json.dumps(history))


def draw_curve(folder: Path, progress: Progress) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    a_step = len(progress.epochs) / len(progress.losses)
    axes.plot([a_step * n for n in range(1, len(progress.losses) + 1)], progress.losses, alpha=0.3)
    middles = [number + 0.5 for number in range(len(progress.epochs))]
    axes.plot(middles, [epoch["loss"] for epoch in progress.epochs], "o-", label="mean of an epoch")
    axes.axvline(progress.best_epoch, color="grey", linestyle=":", label="weights kept")
    axes.set(xlabel="epoch", ylabel="training loss")
    axes.legend()
    with replacing(folder / TRAINING_FOLDER / "loss.svg") as scratch:
        figure.savefig(scratch, format="svg")


def _state_file(folder: Path) -> Path:
    return folder / TRAINING_FOLDER / "state.safetensors"


def _save(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    # Copied, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: value.detach().cpu().clone().contiguous() for name, value in tensors.items()}
    with replacing(path) as scratch:
        save_file(copies, scratch, metadata or None)
