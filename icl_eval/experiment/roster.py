"""The models of a run: those asked for now, and those whose answers the folder already holds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from icl_eval.backbones.asking import attempt_fingerprint
from icl_eval.backbones.protocol import Model
from icl_eval.data.prediction import VisualMode
from icl_eval.prompting.template import Template
from icl_eval.support.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """Enough to find a model's saved answers without the model."""

    fingerprint: str
    reusable: bool
    visual_mode: VisualMode
    own_prompt: str | None  # A trained model's template, which stands in for `default`.
    checkpoint: str | None
    label: str | None  # Set for a classifier, whose answers are classes rather than reports.
    writer: str | None = None  # The model that writes its guidelines and feedback.
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, *, has_slides: bool, writer: str | None = None) -> Self:
        pixels: VisualMode = "pixels" if has_slides and model.sees_images else "none"
        return cls(
            fingerprint=attempt_fingerprint(model),
            reusable=model.fingerprint is not None,
            visual_mode="tokens" if model.checkpoint else pixels,
            own_prompt=model.prompt_source,
            checkpoint=str(model.checkpoint.folder.absolute()) if model.checkpoint else None,
            label=model.checkpoint.manifest.label if model.checkpoint else None,
            writer=writer,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Roster:
    swept: Sequence[Model]  # Those with arms asked for now.
    models: Mapping[str, Model]  # Those, and the writers of their context.
    records: Mapping[str, Record]  # Those, and the folder's earlier ones.

    @classmethod
    def of(
        cls,
        swept: Sequence[Model],
        writers: Mapping[str, Model],
        saved: Mapping[str, Mapping[str, Any]],
        *,
        has_slides: bool,
    ) -> Self:
        """`writers` gives, by model name, the model that writes its context."""
        models = {model.name: model for model in (*writers.values(), *swept)}
        records = {name: Record(**record) for name, record in saved.items()}
        for name, model in models.items():
            earlier = records.get(name)
            writer = writers[name].name if name in writers else earlier.writer if earlier else None
            record = Record.of(model, has_slides=has_slides, writer=writer)
            if earlier and earlier.fingerprint == record.fingerprint:
                # Its details say how the saved answers were made.
                record = replace(record, details=earlier.details)
            records[name] = record
        return cls(swept=swept, models=models, records=records)

    def config(self) -> dict[str, Any]:
        latest = {name: model.details for name, model in self.models.items()}
        return {
            name: asdict(record) | {"details": {**record.details, **latest.get(name, {})}}
            for name, record in self.records.items()
        }

    def template(self, model: str, prompt: str, templates: Mapping[str, Template]) -> Template:
        own = self.records[model].own_prompt
        if own is None or prompt != "default":
            return templates[prompt]
        return Template(own, name=prompt, where=f"The prompt of {model}")

    def close(self, keep: Model | None = None) -> None:
        for model in self.models.values():
            if model is not keep:
                model.close()


def load_templates(names: Sequence[str]) -> dict[str, Template]:
    templates: dict[str, Template] = {}
    for template in map(Template.load, names):
        if (other := templates.setdefault(template.name, template)).where != template.where:
            raise InputError(f"{other.where} and {template.where} have one name. Rename one.")
    return templates


def with_earlier_templates(
    templates: Mapping[str, Template], saved: Mapping[str, str]
) -> dict[str, Template]:
    earlier = {}
    for name, path in ({"default": "default"} | dict(saved)).items():
        with suppress(InputError):  # Its arms are then left out, as out of date.
            earlier[name] = Template.load(path if Path(path).exists() else name)
    return earlier | dict(templates)
