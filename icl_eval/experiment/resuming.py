"""Which settings may join the results that a run folder already holds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from icl_eval.data.arm import shared_word_limit
from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.feature_sets import split_name
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.data.tables import read_text
from icl_eval.experiment.settings import Settings
from icl_eval.metrics.results.schema import FORMAT_VERSION
from icl_eval.metrics.scorer import Scorer
from icl_eval.models.checkpoint import Checkpoint, is_checkpoint
from icl_eval.prompting.template import Template
from icl_eval.retrieval.recipe import IndexRecipe
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import ModelRecord, Rows, Run, RunConfig
from icl_eval.support.documents import validated
from icl_eval.support.errors import InputError, count, some

NEVER_OVERWRITTEN = "Finished work is never overwritten: give another --out"
KEPT_UNLESS_GIVEN = ("label", "labels", "repeats")
# These are compared by what they stand for: the recipe, and the cases that are drawn.
COMPARED_ELSEWHERE = ("index", "encoder", "split_seed")
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Earlier:
    """What the folder held when this run began. In a new folder, nothing."""

    folder: RunFolder
    rows: Rows
    is_answered: bool  # Some model has answered.

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        rows = folder.read_earlier() or Rows(config=RunConfig(format_version=FORMAT_VERSION))
        return cls(folder=folder, rows=rows, is_answered=folder.has_answers())

    @property
    def config(self) -> RunConfig:
        return self.rows.config

    @property
    def models(self) -> Mapping[str, ModelRecord]:
        return self.config.models if self.is_answered else {}

    def checkpoints(self) -> list[Checkpoint]:
        """Those behind its arms, whose split and patients still bind the run."""
        folders = (record.checkpoint for record in self.models.values())
        return [Checkpoint.open(Path(f)) for f in folders if f and is_checkpoint(Path(f))]

    def inherit(self, settings: Settings) -> Settings:
        """Settings left to their automatic value keep the one that the folder has."""
        saved, names = self._saved(), [*self._fixed(), *KEPT_UNLESS_GIVEN]
        return settings.with_defaults(**{name: getattr(saved, name) for name in names})

    def require_compatible(self, settings: Settings, sources: Mapping[str, Any]) -> None:
        if not self.config.settings:
            return
        saved = self._saved()
        for name in self._fixed():
            was, now = getattr(saved, name), getattr(settings, name)
            is_open = was is None and name in ("mpp", "dtype")  # Each slide or model is checked.
            if not is_open and not (_same_source(was, now) if name == "pool" else was == now):
                raise self._conflict(name, was, now)
        if (settings.repeats or 1) < (saved.repeats or 1):
            raise self._conflict("repeats", saved.repeats, settings.repeats)
        was, now = _flat(self.config.recipe), _flat(settings.recipe().model_dump(mode="json"))
        for name in was:
            if was[name] != now[name]:
                raise self._conflict(f"the index's {name}", was[name], now[name])
        for name, given in sources.items():
            before = self.config.settings[name]
            if not (_adds_features if name == "features" else _same_source)(before, given):
                raise self._conflict(name, before, given)

    def require_same_draw(self, settings: Settings, data: Dataset) -> None:
        if not self.config.settings or not (settings.folds or data.has_drawn_splits):
            return
        was = self.config.settings["split_seed"]
        if was != settings.split_seed:
            raise self._conflict("split_seed", was, settings.split_seed)

    def require_queries_kept(self, queries: Sequence[Case], data: Dataset) -> None:
        """Queries may be added, or deleted from the reports; a lower --limit may not drop them."""
        saved, folder = self.config.query_ids, self.folder.path
        if saved and {case.id for case in data.cases}.isdisjoint(saved):
            raise InputError(f"{folder} holds another dataset's results. {NEVER_OVERWRITTEN}.")
        dropped = {case.id for case in data.cases} - {query.id for query in queries}
        if lost := [id_ for id_ in saved if id_ in dropped]:
            raise InputError(
                f"{folder} holds results for {count(len(lost), 'query', 'queries')} that this "
                f"run's --limit or splits leave out ({some(lost, 3)}). {NEVER_OVERWRITTEN}."
            )

    def require_same_features(self, origin: Origin) -> None:
        saved = self.config.feature_origin
        if origins_conflict(saved, origin):
            raise self._conflict("features", describe_origin(saved), describe_origin(origin))

    def require_same_templates(self, templates: Mapping[str, Template]) -> None:
        """A template may be edited or moved; another of its name would take over its arms."""
        used = {record.axes.prompt for record in self.config.arms if self.is_answered}
        for name in templates.keys() & used:
            saved, given = self.config.templates[name], templates[name]
            if saved == given.origin or not (saved == name or Path(saved).exists()):
                continue
            if (
                Template.load(name).source if saved == name else read_text(Path(saved))
            ) != given.source:
                raise self._conflict("prompt", saved, given.origin)

    def require_same_models(self, records: Mapping[str, ModelRecord]) -> None:
        for name, saved in self.models.items():
            now = records[name]
            for what, was, given in (
                ("visual_mode", saved.visual_mode, now.visual_mode),
                ("context_model", saved.writer, now.writer),
                ("dtype", saved.details.get("dtype"), now.details.get("dtype")),
            ):
                if was not in (None, given):
                    raise self._conflict(f"{name}'s {what}", was, given)
            if now.fingerprint and now.fingerprint != saved.fingerprint:
                log.warning("%s has changed since its saved answers, so it is asked again.", name)

    def scored(self, rows: Rows, scorer: Scorer) -> Run | None:
        """The result of a finished, unedited folder, if these rows could only give it again."""
        before = self.rows
        same_rows = replace(rows, config=before.config) == before
        if not (
            same_rows and scorer.is_repeatable and rows.config.plain() == before.config.plain()
        ):
            return None
        run = self.folder.read(rows)
        limit = shared_word_limit(row.arm for row in run.scores.arms)
        signature = scorer.signature_at(scorer.lengths[0], limit)
        return (
            run if (run.scores.signature, run.scores.scales) == (signature, scorer.scales) else None
        )

    def _fixed(self) -> list[str]:
        """Changing one of these would replace finished rows with others under the same name."""
        kinds = ("fixed", "fixed by answers") if self.is_answered else ("fixed",)
        declared = Settings.about().items()
        return [n for n, about in declared if about.change in kinds and n not in COMPARED_ELSEWHERE]

    def _saved(self) -> Settings:
        names = {*self._fixed(), *KEPT_UNLESS_GIVEN} & self.config.settings.keys()
        return validated(Settings, {n: self.config.settings[n] for n in names}, self.folder.config)

    def _conflict(self, name: str, saved: object, given: object) -> InputError:
        return InputError(
            f"{self.folder.path} holds results made with {name} = {saved}, and this run has "
            f"{given}. {NEVER_OVERWRITTEN}, or keep the old value."
        )


def _flat(recipe: Mapping[str, Any]) -> dict[str, Any]:
    whole = IndexRecipe.model_validate(recipe).model_dump(mode="json")
    return {**whole.pop("tiles"), **whole}


def _adds_features(saved: Any, given: Any) -> bool:
    """More sets may follow those that the folder has."""
    before, now = ([v] if not isinstance(v, list) else v for v in (saved, given))
    return len(before) <= len(now) and all(
        _same_source(*(text and split_name(text)[1] for text in pair))
        for pair in zip(before, now, strict=False)
    )


def _same_source(saved: str | Path | None, given: str | Path | None) -> bool:
    if saved is None or given is None or not Path(saved).is_absolute():
        return saved == given
    # Data that has moved is still the same data; answers are checked against its content.
    return not Path(saved).exists() or Path(saved).resolve() == Path(given).resolve()
