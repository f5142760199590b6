"""What a run folder already holds, and which new settings may join it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset, Sources
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.data.tables import read_text
from icl_eval.experiment.arms import Arm
from icl_eval.experiment.folder import RunFolder
from icl_eval.experiment.roster import Roster
from icl_eval.experiment.settings import Settings
from icl_eval.models.checkpoint import Checkpoint, is_checkpoint
from icl_eval.prompting.template import Template
from icl_eval.support.errors import InputError, count, some
from icl_eval.support.lines import read_lines

# Changing one of these would replace finished rows with others under the same arm's name.
FIXED_BY_ANY_ARM = ("queries", "exclude", "seed", "mpp", "retrieve_by")
FIXED_BY_MODEL_ARMS = (
    "example_words",
    "max_new_tokens",
    "dtype",
    "view",
    "view_size",
    "view_count",
)
NEVER_OVERWRITTEN = "Finished work is never overwritten: give another --out"
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    folder: Path
    config: Mapping[str, Any] = field(default_factory=dict)
    arms: tuple[Arm, ...] = ()  # Empty until some model has answered.
    failures: Mapping[tuple[Arm, str], str] = field(default_factory=dict)  # By arm and query.

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        config = folder.read_config()
        if not folder.predictions.exists() and not folder.answers.exists():
            return cls(folder=folder.path)
        named = config.get("arms", {}) if any(folder.answers.glob("*.jsonl")) else {}
        arms = {name: Arm.from_record(record) for name, record in named.items()}
        failures = {
            (arms[line["arm"]], line["id"]): line["reason"]
            for line in read_lines(folder.failures)
            if line["arm"] in arms
        }
        return cls(folder=folder.path, config=config, arms=tuple(arms.values()), failures=failures)

    def models(self) -> Mapping[str, Mapping[str, Any]]:
        return self.config["models"] if self.arms else {}

    def checkpoints(self) -> list[Checkpoint]:
        """Those behind its arms, whose split and patients still bind the run."""
        folders = (record["checkpoint"] for record in self.models().values())
        return [Checkpoint.open(Path(f)) for f in folders if f and is_checkpoint(Path(f))]

    def imports(self) -> list[Path]:
        return [path for path in map(Path, self.config.get("predictions", [])) if path.exists()]

    def inherit(self, settings: Settings) -> Settings:
        """Settings left to their automatic value keep the one that the folder has."""
        names = ["mpp", "label", "labels"] if self.config else []
        names += FIXED_BY_MODEL_ARMS if self.arms else ()
        values = {name: self.config[name] for name in names}
        if values.get("labels"):
            values["labels"] = Path(values["labels"])
        return settings.with_defaults(**values)

    def require_compatible(self, settings: Settings, sources: Sources) -> None:
        if not self.config:
            return
        for name in (*FIXED_BY_ANY_ARM, *(FIXED_BY_MODEL_ARMS if self.arms else ())):
            if self.config[name] not in (None, getattr(settings, name)):
                raise self._conflict(name, self.config[name], getattr(settings, name))
        was, now = _flat(self.config["recipe"]), _flat(settings.recipe().model_dump())
        for name in was:
            if was[name] != now[name]:
                raise self._conflict(f"the index's {name}", was[name], now[name])
        for name in ("reports", "slides", "features", "splits"):
            saved, given = self.config[name], getattr(sources, name)
            if not _same_source(saved, given and str(given)):
                raise self._conflict(name, saved, given)

    def require_queries_kept(self, queries: Sequence[Case], data: Dataset) -> None:
        """Queries may be added, or deleted from the reports; a lower --limit may not drop them."""
        saved = self.config.get("query_ids", ())
        if saved and {case.id for case in data.cases}.isdisjoint(saved):
            raise InputError(f"{self.folder} holds another dataset's results. {NEVER_OVERWRITTEN}.")
        dropped = {case.id for case in data.cases} - {query.id for query in queries}
        if lost := [id_ for id_ in saved if id_ in dropped]:
            raise InputError(
                f"{self.folder} holds results for {count(len(lost), 'query', 'queries')} that this "
                f"run's --limit or splits leave out ({some(lost, 3)}). {NEVER_OVERWRITTEN}."
            )

    def require_same_features(self, origin: Origin) -> None:
        saved = self.config.get("feature_origin", {})
        if origins_conflict(saved, origin):
            raise self._conflict("features", describe_origin(saved), describe_origin(origin))

    def require_same_templates(self, templates: Mapping[str, Template]) -> None:
        """A template may be edited or moved; another of its name would take over its arms."""
        for name in templates.keys() & {arm.prompt for arm in self.arms}:
            saved, given = self.config["templates"][name], templates[name]
            if not _same_source(saved, given.where) and read_text(Path(saved)) != given.source:
                raise self._conflict("prompt", saved, given.where)

    def lost_arms(self, kept: Collection[Arm]) -> list[str]:
        """Those whose template or prediction file has gone."""
        named = zip(self.config.get("arms", ()), self.arms, strict=False)
        files = [file for file in self.config.get("predictions", []) if not Path(file).exists()]
        return [name for name, arm in named if arm not in kept] + files

    def require_same_models(self, roster: Roster) -> None:
        for name, saved in self.models().items():
            record = roster.records[name]
            if record.reusable and record.fingerprint != saved["fingerprint"]:
                log.warning("%s has changed since its saved answers, so it is asked again.", name)
            for setting in ("visual_mode", "writer"):
                if saved[setting] not in (None, getattr(record, setting)):
                    what = f"{name}'s {setting.replace('writer', 'context_model')}"
                    raise self._conflict(what, saved[setting], getattr(record, setting))

    def _conflict(self, name: str, saved: object, given: object) -> InputError:
        return InputError(
            f"{self.folder} holds results made with {name} = {saved}, and this run has {given}. "
            f"{NEVER_OVERWRITTEN}, or keep the old value."
        )


def _flat(recipe: Mapping[str, Any]) -> dict[str, Any]:
    return {**recipe["tiles"], **{name: v for name, v in recipe.items() if name != "tiles"}}


def _same_source(saved: str | None, given: str | None) -> bool:
    if saved is None or given is None or not Path(saved).is_absolute():
        return saved == given
    # Data that has moved is still the same data; answers are checked against its content.
    return not Path(saved).exists() or Path(saved).resolve() == Path(given).resolve()
