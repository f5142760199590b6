"""What a run would ask of each model, before anything is spent."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.asking import Unasked
from icl_eval.backbones.loading import ModelSpec, ModelSpecs
from icl_eval.backbones.protocol import Request
from icl_eval.data.dataset import Dataset
from icl_eval.experiment.folder import RunFolder, claim
from icl_eval.experiment.history import History
from icl_eval.experiment.plan import make_plan
from icl_eval.experiment.settings import Settings
from icl_eval.prompting.messages import image_paths, text_of
from icl_eval.support.documents import validated
from icl_eval.support.errors import count
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes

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
    data: Dataset,
    *,
    model: ModelSpecs,
    out: StrPath | None = None,
    context_model: ModelSpec | None = None,
    **settings: Any,
) -> list[Workload]:
    """Take `evaluate`'s arguments, call no model and leave `out` as it is."""
    processes().require_one("run --dry-run")
    checked = validated(Settings, settings, "Settings")
    requests: dict[str, dict[str, Request]] = defaultdict(dict)
    saved: Counter[str] = Counter()
    with claim(None) as empty:
        folder = empty if out is None else RunFolder(out)
        history = History.of(folder)
        plan = make_plan(data, model, checked, history, context_model=context_model, views=None)
        answers = AnswerLog(folder.answers)
        for name in (each.name for each in plan.roster.swept):
            sweep = plan.sweep(name, answers, rehearse=True)
            tasks = [t for t in plan.tasks if t.arm.model == name and t.arm in plan.requested]
            results = sweep.run(sweep.with_notes(tasks))
            saved[name] = sum(not isinstance(result, Unasked) for _, result in results)
            requests[name] |= sweep.asker.unasked
            for context in sweep.context.values():
                requests[plan.roster.records[name].writer or name] |= context.writer.unasked
    return [_workload(name, list(own.values()), saved[name]) for name, own in requests.items()]


def _workload(model: str, requests: Sequence[Request], saved: int) -> Workload:
    characters = sum(len(text_of(turn)) for request in requests for turn in request.messages)
    return Workload(
        model=model,
        requests=len(requests),
        saved=saved,
        images=sum(len(image_paths(request.messages)) for request in requests),
        text_tokens=round(characters / CHARACTERS_A_TOKEN),
        max_output_tokens=sum(request.max_new_tokens for request in requests),
    )
