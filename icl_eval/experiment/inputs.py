"""All that a run is given, checked as far as can be without reading a slide or a feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from icl_eval.backbones.loading import ModelSpec, ModelSpecs, find_checkpoints
from icl_eval.data.dataset import Dataset
from icl_eval.experiment.models import Models, load_templates
from icl_eval.experiment.queries import require_sensible
from icl_eval.experiment.resuming import Earlier
from icl_eval.experiment.settings import Settings
from icl_eval.methods.parts import Methods
from icl_eval.metrics.scorer import Scorer
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.prompting.template import Template
from icl_eval.support.documents import validated


@dataclass(frozen=True, kw_only=True)
class Inputs:
    data: Dataset
    settings: Settings
    scorer: Scorer
    earlier: Earlier
    methods: Methods
    templates: Mapping[str, Template]
    specs: ModelSpecs
    context_model: ModelSpec | None
    checkpoints: Sequence[Checkpoint]  # Those among `specs`.
    guards: Sequence[Checkpoint]  # All whose split and patients bind the run.

    @classmethod
    def of(
        cls,
        data: Dataset,
        specs: ModelSpecs,
        context_model: ModelSpec | None,
        options: Mapping[str, Any],
        earlier: Earlier,
    ) -> Self:
        settings, scorer = _settle(validated(Settings, options, "Settings"), data, earlier)
        methods = Methods.find(
            **{n: getattr(settings, n) for n in ("select", "context", "decode", "baseline")}
        )
        templates = load_templates(settings.prompt)
        earlier.require_same_templates(templates)
        checkpoints = find_checkpoints(specs)
        return cls(
            data=data,
            settings=settings,
            scorer=scorer,
            earlier=earlier,
            methods=methods,
            templates=templates,
            specs=specs,
            context_model=context_model,
            checkpoints=checkpoints,
            guards=[*earlier.checkpoints(), *checkpoints, *find_checkpoints(context_model)],
        )

    @cached_property
    def models(self) -> Models:
        """Opened late and once, since that may import torch or build a user's own model."""
        return Models.open(self.specs, self.context_model, self.settings, self.earlier.models)


def _settle(settings: Settings, data: Dataset, earlier: Earlier) -> tuple[Settings, Scorer]:
    """Fill in what follows from other settings or from the folder, and refuse what clashes."""
    scorer = settings.scorer()
    seed = data.sources.seed if data.has_drawn_splits else settings.seed
    settings = (
        earlier.inherit(settings).with_lengths_for(scorer.words).with_defaults(split_seed=seed)
    )
    require_sensible(data, settings)
    earlier.require_compatible(settings, data.described())
    earlier.require_same_draw(settings, data)
    return settings, scorer
