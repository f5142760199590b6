"""What a run would ask of each model, before anything is spent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icl_eval.backbones.loading import ModelSpec, ModelSpecs
from icl_eval.data.dataset import Dataset
from icl_eval.experiment.generation import ModelRows
from icl_eval.experiment.inputs import Inputs
from icl_eval.experiment.plan import make_plan
from icl_eval.experiment.resuming import Earlier
from icl_eval.methods.pipeline import Pending
from icl_eval.prompting.messages import image_paths, text_of
from icl_eval.runs.folder import RunFolder, claim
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
    with claim(None) as empty:
        earlier = Earlier.of(empty if out is None else RunFolder(out))
        inputs = Inputs.of(data, model, context_model, settings, earlier)
        generator = ModelRows(make_plan(inputs, views=None))
        saved = {sweep.pipeline.model.name: len(sweep.saved) for sweep in generator.sweeps}
        pending: dict[str, list[Pending]] = defaultdict(list, {name: [] for name in saved})
        for each in generator.pending():
            pending[each.model].append(each)
        return [_workload(name, own, saved.get(name, 0)) for name, own in pending.items()]


def _workload(model: str, pending: Sequence[Pending], saved: int) -> Workload:
    prompts = [each.messages() if callable(each.messages) else each.messages for each in pending]
    characters = sum(len(text_of(turn)) for messages in prompts for turn in messages)
    unwritten = sum(each.unwritten_tokens for each in pending)
    return Workload(
        model=model,
        requests=len(pending),
        saved=saved,
        images=sum(len(image_paths(messages)) for messages in prompts),
        text_tokens=round(characters / CHARACTERS_A_TOKEN) + unwritten,
        max_output_tokens=sum(each.max_new_tokens for each in pending),
    )
