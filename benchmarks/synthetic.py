"""Synthetic cohorts for the benchmarks: real sentences in new orders, and random features."""

import csv
import json
import random
import shutil
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
from common import DATA

BACKBONE = """
def copy(messages, temperature=0, seed=0):
    return messages[min(1, len(messages) - 1)]["content"][0]["text"]
copy.fingerprint = "1"
"""
HOSPITALS = 37


@contextmanager
def working_in(kept, name, write):
    """Work in a scratch folder that links to the inputs. `write(folder)` makes them, once."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, work = Path(kept or scratch, name).absolute(), Path(scratch, "work")
        if not (inputs / "instant.py").exists():
            shutil.rmtree(inputs, ignore_errors=True)
            inputs.mkdir(parents=True)
            write(inputs)
            (inputs / "instant.py").write_text(BACKBONE)  # Last, so it marks a whole folder.
        work.mkdir()
        for path in inputs.iterdir():
            (work / path.name).symlink_to(path)
        with chdir(work):
            yield


def short_reports():
    """HistGen's, as lists of sentences."""
    records = json.loads((DATA / "histgen" / "annotation.json").read_text())
    return [record["report"].split(". ") for own in records.values() for record in own]


def full_reports():
    """TCGA's OCR reports of over 2,000 characters, as lists of sentences."""
    with (DATA / "tcga-labels" / "labelled-reports.csv").open(encoding="utf-8", newline="") as file:
        texts = [row["report"] for row in csv.DictReader(file)]
    return [text.split(". ") for text in texts if len(text) > 2_000]


def evenly(number):
    return number % HOSPITALS


def write_reports(path, cases, reports, *, hospital_of=evenly, categories=0):
    """A tenth of the cases are queries. No two reports are the same."""
    rng = random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("id", "patient", "hospital", "category", "split", "report"))
        for n in range(cases):
            sentences = rng.choice(reports)
            report = f"Case {n}. " + ". ".join(rng.sample(sentences, len(sentences)))
            split = {0: "test", 1: "val"}.get(rng.randrange(10), "train")
            category = f"c{n % categories}" if categories else ""
            table.writerow((f"s{n}", f"p{n}", f"h{hospital_of(n)}", category, split, report))


def write_bags(folder, cases, patches, width):
    """In float16. One in a hundred has 10,000 patches."""
    folder.mkdir()
    for number in range(cases):
        shape = (10_000 if number % 100 == 0 else patches, width)
        bag = np.random.default_rng(number).random(shape, dtype=np.float32)
        np.save(folder / f"s{number}.npy", bag.astype(np.float16))


def write_vectors(path, cases, width, *, hospital_of=evenly, seed=0):
    """One vector a slide. A slide's nearest are its own hospital's, as with real stains."""
    rng = np.random.default_rng(seed)
    stains = rng.standard_normal((HOSPITALS, width), dtype=np.float32)
    vectors = rng.standard_normal((cases, width), dtype=np.float32)
    vectors += 2 * stains[[hospital_of(number) for number in range(cases)]]
    np.savez(path, ids=[f"s{number}" for number in range(cases)], features=vectors)
