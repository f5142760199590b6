"""Reads format 1 as format 2. Nothing on disk changes until the folder is run again."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from icl_eval.metrics.base import Scale
from icl_eval.metrics.scorer import METRICS

Content = dict[str, Any]
SHIPPED_PROMPTS = ("default", "single-turn", "pathgenic")
CONTROL = "random-same-hospital"
OLD_SCORES = (
    "These scores are from icl-eval 0.1, where the model-free arms handed in whole reports and "
    "models saw only their beginnings. `icl-eval score` puts them on an equal footing."
)


def config_from_1(config: Content) -> Content:
    models = {
        name: record | {"fingerprint": record["fingerprint"] if record["reusable"] else None}
        for name, record in config.get("models", {}).items()
    }
    arms = []
    for name, axes in config.get("arms", {}).items():
        model, record = models[axes["model"]], config["models"][axes["model"]]
        is_spelled_out = axes["prompt"] == "default" and record["own_prompt"] is None
        facts = {
            "visual_mode": model["visual_mode"],
            "exclude": config["exclude"],
            "word_limit": _word_limit(config),
            "own_instruction": is_spelled_out and axes["k"] == 0,
        }
        arms.append(
            {
                "axes": axes | facts | {"name": name, "kind": "model", "temperature": 0},
                "basis": {"model": model["fingerprint"]} if model["fingerprint"] else {},
            }
        )
    for file in config.get("predictions", ()):  # A file with no `arm` column gave its own name.
        name = PurePath(file).stem
        arms.append({"axes": {"name": name, "method": name}, "basis": {"file": file}})
    # Format 1 wrote a model's own choice of precision as if it had been asked for.
    chosen = {record["details"].get("dtype") for record in models.values()} - {None}
    was_asked = not chosen or chosen == {config.get("dtype")} == {"float32"}
    return config | {
        "models": models,
        "arms": arms,
        "dtype": config.get("dtype") if was_asked else None,
        "templates": {
            name: name if name in SHIPPED_PROMPTS and PurePath(at).parent.name == "prompts" else at
            for name, at in config.get("templates", {}).items()
        },
    }


def is_line_of_1(line: Mapping[str, Any]) -> bool:
    return "word_limit" not in line


def arm_from_1(row: Content, config: Content | None) -> Content:
    """The axes of a line of predictions.jsonl, or of a row of scores.json."""
    name = row["arm"]
    facts = {"word_limit": _word_limit(config) if config else None}
    if row["kind"] != "model":
        is_control = row["kind"] == "model-free" and name == CONTROL
        return facts | {"method": name, "kind": "control" if is_control else row["kind"]}
    for record in config["arms"] if config else ():
        if record["axes"]["name"] == name and "model" in record["axes"]:
            return dict(record["axes"])
    # A predictions.jsonl that was taken out of its folder has these two only in the name's end.
    added = name.rpartition(f"/k{row['k']}")[2].split("/")
    for axis in ("selector", "prompt"):
        added = [part for part in added if part != row[axis]]
    return facts | {
        "decode": "consensus" if "consensus" in added else "greedy",
        "context": [
            note for part in added for note in part.split("+") if note and note != "consensus"
        ],
        "temperature": 0,
    }


def scores_from_1(scores: Content, config: Content) -> Content:
    """The stored numbers, as they were. Their tests become answers where the rival was fair."""
    known: dict[str, Scale] = {}
    for name in METRICS.built_in:
        known |= METRICS.find(name).trait("scales")
    arms = {row["arm"]: row | arm_from_1(row, config) for row in scores["arms"]}
    best: dict[tuple[str, str, str], list[Content]] = {}
    for one in scores["comparisons"]:
        system = arms[one["arm"]]["model"] or one["arm"]
        for key in {scores["primary"], "clinical"} & one["metrics"].keys():
            if one["baseline"] != CONTROL:
                answer = {
                    "system": system,
                    "question": one["kind"],
                    "metric": key,
                    "held_out": None,
                }
                test = {"arm": one["arm"], "baseline": one["baseline"], "test": one["metrics"][key]}
                best.setdefault((system, one["kind"], key), []).append(answer | test)
    return scores | {
        "scales": {key: asdict(known[key]) for key in scores["arms"][0]["metrics"]},
        "arms": list(arms.values()),
        "answers": [
            max(tried, key=lambda answer: answer["test"]["difference"]) | {"tried": len(tried)}
            for _, tried in sorted(best.items())
        ],
        "notes": [OLD_SCORES, *scores["notes"]],
        "breakdown": {
            by: [group | {"by": by, "name": group[by]} for group in groups]
            for by, groups in scores["breakdown"].items()
        },
    }


def _word_limit(config: Content) -> int | None:
    lengths = (config.get("example_words"), config.get("max_new_tokens"))
    return min(filter(None, lengths), default=None)
