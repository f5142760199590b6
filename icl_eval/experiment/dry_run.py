"""What a run would ask of each model, before anything is spent."""

from dataclasses import dataclass
from typing import Any

from icl_eval.backbones.loading import ModelSpecs
from icl_eval.backbones.protocol import Request
from icl_eval.data.dataset import Dataset
from icl_eval.experiment.answers import AnswerLog
from icl_eval.experiment.folder import RunFolder, claim
from icl_eval.experiment.history import History
from icl_eval.experiment.plan import make_plan
from icl_eval.experiment.settings import Settings
from icl_eval.prompting.messages import image_paths, text_of
from icl_eval.support.documents import validated
from icl_eval.support.errors import count
from icl_eval.support.files import StrPath

# SmolVLM's tokenizer averages 3.5 on OCR reports and 4.6 on rewritten ones.
CHARACTERS_A_TOKEN = 3.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    model: str
    requests: int  # Still to make; identical prompts count once.
    saved: int  # Predictions that the run folder already has.
    images: int
    text_tokens: int  # An estimate from the number of characters.
    max_output_tokens: int

    def __str__(self) -> str:
        return (
            f"{self.model}: {count(self.requests, 'request')} to make, with about "
            f"{self.text_tokens:,} text tokens and {count(self.images, 'image')} in, and at most "
            f"{self.max_output_tokens:,} tokens out. Predictions already saved: {self.saved:,}."
        )


def dry_run(
    data: Dataset, *, model: ModelSpecs, out: StrPath | None = None, **settings: Any
) -> list[Workload]:
    """Take `evaluate`'s arguments, call no model and leave `out` as it is."""
    checked = validated(Settings, settings, "Settings")
    with claim(None) as empty:
        folder = empty if out is None else RunFolder(out)
        plan = make_plan(data, model, checked, History.of(folder), views=None)
        answers = AnswerLog(folder.answers)
    workloads = []
    for name in (each.name for each in plan.models):
        sweep = plan.sweep(name, answers)
        tasks = [
            task for task in plan.tasks if task.arm.model == name and task.arm in plan.requested
        ]
        missing = [found for _, found in map(sweep.look_up, tasks) if isinstance(found, Request)]
        requests = {request.id: request for request in missing}.values()
        characters = sum(len(text_of(turn)) for request in requests for turn in request.messages)
        workloads.append(
            Workload(
                model=name,
                requests=len(requests),
                saved=len(tasks) - len(missing),
                images=sum(len(image_paths(request.messages)) for request in requests),
                text_tokens=round(characters / CHARACTERS_A_TOKEN),
                max_output_tokens=sum(request.max_new_tokens for request in requests),
            )
        )
    return workloads
