"""Small synthetic datasets, and a backbone that needs no weights."""

import csv
import json

import numpy as np
from PIL import Image

import icl_eval


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(cases=12, slides_a_patient=1, splits=None):
    """Each report holds its patient's marker word, `mark3x`, which shows where it ends up."""
    rows = []
    for number in range(cases):
        patient = number // slides_a_patient
        organ = ("Colon: adenocarcinoma", "Lung: squamous cell carcinoma")[patient % 2]
        row = {
            "id": f"s{number}",
            "patient": f"p{patient}",
            "hospital": f"h{patient % 3}",
            "category": ("COAD", "LUSC")[patient % 2],
            "report": f"{organ}, mark{patient}x, with clear margins.",
        }
        rows.append(row | ({"split": splits[patient % len(splits)]} if splits else {}))
    return rows


def write_cohort(folder, rows=None, *, images=False, **options):
    """Reports and features in which a patient's slides lie closest, then a category's."""
    rows = rows or rows_of(**options)
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    centres = {}
    vectors = [
        sum(centres.setdefault(row[key], rng.normal(size=16)) * weight for key, weight in WEIGHTS)
        + 0.05 * rng.normal(size=16)
        for row in rows
    ]
    np.savez(folder / "features.npz", ids=[row["id"] for row in rows], features=vectors)
    write_csv(folder / "reports.csv", rows)
    if images:
        (folder / "slides").mkdir(exist_ok=True)
        for number, row in enumerate(rows):
            shape = (48, 48 + 16 * (number % 3), 3)
            pixels = rng.integers(40, 200, (4, 4, 3), dtype=np.uint8)
            Image.fromarray(pixels).resize(shape[1::-1]).save(
                folder / "slides" / f"{row['id']}.png"
            )
    return load_cohort(folder)


WEIGHTS = (("category", 2), ("patient", 1))


def load_cohort(folder):
    slides = folder / "slides" if (folder / "slides").exists() else None
    return icl_eval.load_dataset(
        folder / "reports.csv", features=folder / "features.npz", slides=slides
    )


def arguments(folder):
    slides = ["--slides", folder / "slides"] if (folder / "slides").exists() else []
    return [folder / "reports.csv", "--features", folder / "features.npz", *slides]


def all_text(messages):
    return " ".join(part.get("text", "") for turn in messages for part in turn["content"])


class Echo:
    """Answers with its prompt's text, so a prediction shows all that the model was told."""

    name = "echo"

    def __init__(self, fingerprint="v1"):
        self.fingerprint = fingerprint
        self.requests = []

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            yield self.answer(request)

    def answer(self, request):
        return icl_eval.Generation(id=request.id, text=all_text(request.messages))


def model_rows(result):
    return [row for row in result.predictions if row.model]


def examples_in(messages):
    return [turn["content"][0]["text"] for turn in messages if turn["role"] == "assistant"]


def copier(messages):
    """Hands back its first example."""
    return (examples_in(messages) or ["No diagnosis."])[0]


def rows_by_arm(result):
    arms = {}
    for row in result.predictions:
        arms.setdefault(row.arm, []).append(row)
    return arms
