"""The one training loop. Every step is seeded by its number, so a resumed run is the same run."""

import logging
import math
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import send_to_device

from icl_eval.data.case import Case
from icl_eval.support.errors import InputError
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress as progress_bar
from icl_eval.training import state
from icl_eval.training.task import Stage, Task, TrainSettings

SAVE_EVERY_SECONDS = 300
MIXED_PRECISION = {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}
log = logging.getLogger(__name__)


class Diverged(InputError):
    pass


def run_stages(task: Task, settings: TrainSettings, folder: Path) -> state.Progress:
    if task.first_stage and not state.has_begun(folder):
        try:
            Trainer(task.first_stage, folder / state.FIRST_STAGE).run()
        except Diverged as error:
            raise InputError(
                f"{task.first_stage.title} stopped: its loss is not finite. Try --dtype float32."
            ) from error
    progress = Trainer(Stage("Training", task, settings), folder).run()
    if processes().is_main:
        state.discard_first_stage(folder)  # The task's own state now holds what it learned.
    return progress


class Trainer:
    def __init__(self, stage: Stage, folder: Path) -> None:
        self._title, task, settings = stage
        assert settings.dtype and settings.device and settings.accumulate, "`train` fills these in."
        self._task, self._settings, self._folder = task, settings, folder
        # accelerate keeps one precision for the process, which a second `train` call may change.
        AcceleratorState._reset_state(reset_partial_state=processes().count == 1)
        self._accelerator = Accelerator(
            cpu=settings.device == "cpu",
            mixed_precision=MIXED_PRECISION[settings.dtype],
            device_placement=False,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        network = task.network.to(settings.device)
        groups = defaultdict(list)
        for name, each in network.named_parameters():
            if each.requires_grad:
                groups[task.rate_shares.get(name.partition(".")[0], 1.0)].append(each)
        self._parameters = [each for group in groups.values() for each in group]
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        self._plain_optimizer = kind(
            [{"params": group, "share": share} for share, group in groups.items()],
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._progress = state.load_state(folder, network, self._plain_optimizer)
        self._network, self._optimizer = self._accelerator.prepare(network, self._plain_optimizer)
        if self._accelerator.scaler and self._progress.scaler:
            self._accelerator.scaler.load_state_dict(self._progress.scaler)
        self._step_size = settings.batch_size * settings.accumulate
        self._steps_an_epoch = math.ceil(len(task.cases) / self._step_size)
        self._saved_at = time.monotonic()
        (folder / state.TRAINING_FOLDER).mkdir(parents=True, exist_ok=True)

    def run(self) -> state.Progress:
        progress, settings = self._progress, self._settings
        with progress_bar(
            self._title, settings.epochs * self._steps_an_epoch - progress.step
        ) as advance:
            while (done := len(progress.epochs)) < settings.epochs:
                if done - progress.best_epoch >= settings.patience:
                    log.info("Stopped early: no better score since epoch %d.", progress.best_epoch)
                    break
                order = list(self._task.cases)
                random.Random(f"{settings.seed}/{done}").shuffle(order)
                self._network.train()
                for step in range(
                    progress.step - done * self._steps_an_epoch, self._steps_an_epoch
                ):
                    self._step(order[step * self._step_size : (step + 1) * self._step_size])
                    if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
                        self._save()
                    advance(1)
                self._end_epoch()
        if processes().is_main:
            state.draw_curve(self._folder, progress)
        return progress

    def _step(self, cases: Sequence[Case]) -> None:
        settings, step, size = self._settings, self._progress.step, self._settings.batch_size
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * self._learning_rate(step)
        # Batches and their seeds do not depend on the number of processes that share them.
        mine = processes().share(range(0, len(cases), size))
        # A process with no batch left must still join the step; its loss then counts for nothing.
        starts = mine or [0]
        total = 0.0
        for at in starts:
            torch.manual_seed(random.Random(f"{settings.seed}/{step}/{at}").getrandbits(63))
            batch = cases[at : at + size]
            with nullcontext() if at == starts[-1] else self._accelerator.no_sync(self._network):
                loss = self._network(**send_to_device(self._task.batch(batch), settings.device))
                loss = loss * (len(batch) / len(cases) if mine else 0.0)
                self._accelerator.backward(loss * processes().count)  # Processes are averaged.
            total += loss.item()
        norm = self._accelerator.clip_grad_norm_(self._parameters, settings.clip)
        total = sum(processes().gather([total]))
        # With float16's loss scaling, an overflowing gradient is expected: that step is skipped.
        if not math.isfinite(total) or not (self._accelerator.scaler or torch.isfinite(norm)):
            raise self._diverged()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._progress.losses.append(total)
        self._progress.step += 1

    def _learning_rate(self, step: int) -> float:
        settings = self._settings
        steps = settings.epochs * self._steps_an_epoch
        warm = math.ceil(settings.warmup * steps)
        if step < warm:
            return settings.learning_rate * (step + 1) / warm
        angle = math.pi * (step - warm) / (steps - warm) if settings.schedule == "cosine" else 0
        return settings.learning_rate * (1 + math.cos(angle)) / 2

    def _end_epoch(self) -> None:
        progress = self._progress
        self._network.eval()
        with torch.no_grad():
            (scores,) = processes().gather([self._task.validate()] if processes().is_main else [])
        finite = all(map(math.isfinite, scores.values()))
        if not finite or not all(torch.isfinite(each).all() for each in self._parameters):
            raise self._diverged()
        progress.epochs.append({"loss": fmean(progress.losses[-self._steps_an_epoch :]), **scores})
        best = list(progress.epochs[progress.best_epoch - 1].values())[1:]
        if not scores or not progress.best_epoch or list(scores.values()) > best:
            progress.best_epoch = len(progress.epochs)
            if processes().is_main:
                state.save_weights(self._folder, self._task.network)
        self._save()
        figures = ", ".join(f"{name} {value:.4f}" for name, value in progress.epochs[-1].items())
        log.info("%s, epoch %d: %s", self._title, len(progress.epochs), figures)

    def _save(self) -> None:
        if self._accelerator.scaler:
            self._progress.scaler = self._accelerator.scaler.state_dict()
        if processes().is_main:
            state.save_state(
                self._folder, self._task.network, self._plain_optimizer, self._progress
            )
            state.save_curve(self._folder, self._progress)
        self._saved_at = time.monotonic()

    def _diverged(self) -> Diverged:
        best = self._progress.best_epoch
        kept = f"{self._folder} keeps epoch {best}'s weights" if best else "no epoch had finished"
        return Diverged(
            f"The loss is not finite at step {self._progress.step + 1}, so training stopped; "
            f"{kept}. Try a lower --learning-rate or --dtype float32, with another --out."
        )
