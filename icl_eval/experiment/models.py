"""The models that a run asks, and the templates of their prompts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.custom import CustomModel
from icl_eval.backbones.loading import ModelSpec, ModelSpecs, open_models
from icl_eval.backbones.protocol import Model
from icl_eval.experiment.settings import Settings
from icl_eval.methods.pipeline import Materials, Pipeline
from icl_eval.prompting.template import Template
from icl_eval.runs.schema import ModelRecord
from icl_eval.support.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Models:
    """Opening one loads no weights."""

    tested: Sequence[Model]
    writers: Mapping[str, Model]  # By a tested model's name, the one that writes its notes.

    @classmethod
    def open(
        cls,
        specs: ModelSpecs,
        context_model: ModelSpec | None,
        settings: Settings,
        earlier: Mapping[str, ModelRecord],
    ) -> Self:
        # Left to choose, a model keeps the precision of its saved answers on any hardware.
        precisions = {name: record.details.get("dtype") for name, record in earlier.items()}
        options = settings.model_options()
        tested = open_models(specs, options, precisions)
        writers, chosen = {}, []
        if any(settings.context):
            chosen = open_models(context_model, options, precisions)
            same = {(model.name, model.fingerprint): model for model in tested}
            for model in (model for model in tested if model.reads_prompts):
                writer = (chosen or [model.note_writer()])[0]
                writers[model.name] = same.get((writer.name, writer.fingerprint), writer)
        if settings.model_option and not any(isinstance(m, CustomModel) for m in tested + chosen):
            raise InputError(
                "--model-option is for a model of your own, given as module:attribute."
            )
        return cls(tested=tested, writers=writers)

    def pipelines(self, materials: Materials, answers: AnswerLog, notes: Path) -> list[Pipeline]:
        return [
            Pipeline(model, materials, answers, notes=notes, writer=self.writers.get(model.name))
            for model in self.tested
        ]

    def records(
        self, materials: Materials, earlier: Mapping[str, ModelRecord]
    ) -> dict[str, ModelRecord]:
        """Theirs, and those of the folder's other models."""
        records = dict(earlier)
        for model in (*self.writers.values(), *self.tested):
            before, checkpoint = earlier.get(model.name), model.checkpoint
            writer = self.writers.get(model.name)
            # Some details are known only once it has run, so those of its saved answers stay.
            details = before.details if before and before.fingerprint == model.fingerprint else {}
            records[model.name] = ModelRecord(
                fingerprint=model.fingerprint,
                visual_mode=materials.visual_mode(model),
                checkpoint=str(checkpoint.folder.absolute()) if checkpoint else None,
                label=checkpoint.manifest.label if checkpoint else None,
                writer=writer.name if writer else before.writer if before else None,
                details={**details, **model.details},
            )
        return records


def load_templates(names: Sequence[str]) -> dict[str, Template]:
    templates: dict[str, Template] = {}
    for template in map(Template.load, names):
        if (other := templates.setdefault(template.name, template)).where != template.where:
            raise InputError(
                f"{other.where} and {template.where} have one name, "
                "so their arms could not be told apart. Rename one."
            )
    return templates
