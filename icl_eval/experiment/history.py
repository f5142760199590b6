"""What a run folder already holds, and which new settings may join it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from icl_eval.data.dataset import Sources
from icl_eval.experiment.arms import Arm
from icl_eval.experiment.folder import RunFolder
from icl_eval.experiment.settings import Settings
from icl_eval.support.errors import InputError
from icl_eval.support.lines import read_lines

# Changing one of these would replace finished rows with others under the same arm's name.
FIXED_BY_ANY_ARM = ("queries", "exclude", "seed")
FIXED_BY_MODEL_ARMS = (
    "example_words",
    "max_new_tokens",
    "dtype",
    "view",
    "view_size",
    "view_count",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    folder: Path
    config: Mapping[str, Any] = field(default_factory=dict)
    has_answers: bool = False
    failures: Mapping[tuple[Arm, str], str] = field(default_factory=dict)  # By arm and query.
    arms: tuple[Arm, ...] = ()

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        config = folder.read_config()
        if not folder.predictions.exists() and not folder.answers.exists():
            return cls(folder=folder.path)
        has_answers = any(folder.answers.glob("*.jsonl"))
        named = config.get("arms", {}) if has_answers else {}
        arms = {name: Arm(**arm) for name, arm in named.items()}
        failures = {
            (arms[line["arm"]], line["id"]): line["reason"]
            for line in read_lines(folder.failures)
            if line["arm"] in arms
        }
        return cls(
            folder=folder.path,
            config=config,
            has_answers=has_answers,
            failures=failures,
            arms=tuple(arms.values()),
        )

    def inherit(self, settings: Settings) -> Settings:
        """Settings left to their automatic value keep the one that the saved answers used."""
        if not self.has_answers or not self.config:
            return settings
        return settings.with_defaults(**{name: self.config[name] for name in FIXED_BY_MODEL_ARMS})

    def require_compatible(self, settings: Settings, sources: Sources) -> None:
        if not self.config:
            return
        for name in (*FIXED_BY_ANY_ARM, *(FIXED_BY_MODEL_ARMS if self.has_answers else ())):
            if self.config[name] not in (None, getattr(settings, name)):
                raise self._conflict(name, self.config[name], getattr(settings, name))
        if self.config["mpp"] not in (None, settings.mpp):
            raise self._conflict("mpp", self.config["mpp"], settings.mpp)
        if settings.limit is not None and settings.limit < self.config["query_count"]:
            raise self._conflict("limit", self.config["query_count"], settings.limit)
        was, now = _flat(self.config["recipe"]), _flat(settings.recipe().model_dump())
        for name in was:
            if was[name] != now[name]:
                raise self._conflict(f"the index's {name}", was[name], now[name])
        for name in ("reports", "slides", "features", "splits"):
            saved, given = self.config[name], getattr(sources, name)
            if not _same_source(saved, given and str(given)):
                raise self._conflict(name, saved, given)

    def _conflict(self, name: str, saved: object, given: object) -> InputError:
        return InputError(
            f"{self.folder} holds results made with {name} = {saved}, and this run has {given}. "
            "Finished work is never overwritten: give another --out, or keep the old value."
        )


def _flat(recipe: Mapping[str, Any]) -> dict[str, Any]:
    return {**recipe["tiles"], **{name: v for name, v in recipe.items() if name != "tiles"}}


def _same_source(saved: str | None, given: str | None) -> bool:
    if saved is None or given is None or not Path(saved).is_absolute():
        return saved == given
    # Data that has moved is still the same data; answers are checked against its content.
    return not Path(saved).exists() or Path(saved).resolve() == Path(given).resolve()
