"""Trains PathGenIC on a small real dataset and runs its ablation.

    python benchmarks/pathgenic_ablation.py OUT [--data lung-hif|ctranspath] [--hospitals-apart]

It reads the data from ICL_EVAL_TEST_DATA, and resumes if it is run again.
"""

import argparse
import csv
import logging
import random
from collections import Counter
from pathlib import Path

from common import DATA

import icl_eval
from icl_eval.report.terminal import print_scores

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A slide is one vector here, and there are under 200 reports to learn from rather than 6,152.
CONNECTOR = {"tokens": 8, "width": 256, "dropout": 0.3, "alignment_epochs": 20}
ADAPTERS = {"lora_rank": 32, "lora_alpha": 64, "learning_rate": 1e-3, "epochs": 5}
TRAINING = {**CONNECTOR, **ADAPTERS, "report_words": 100}


def splits_by_hospital(cases, path):
    """Whole hospitals, in a seeded order, fill about 20% test and 10% val."""
    sizes = Counter(case.hospital for case in cases)
    hospitals = sorted(sizes)
    random.Random(0).shuffle(hospitals)
    room, split_of = {"test": 0.2 * len(cases), "val": 0.1 * len(cases)}, {}
    for hospital in hospitals:
        split = next((name for name in room if sizes[hospital] <= room[name]), "train")
        split_of[hospital] = split
        if split in room:
            room[split] -= sizes[hospital]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "split"), *((c.id, split_of[c.hospital]) for c in cases)]
        )
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", choices=["lung-hif", "ctranspath"], default="lung-hif")
    parser.add_argument("--hospitals-apart", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("icl_eval").setLevel(logging.INFO)
    options.out.mkdir(parents=True, exist_ok=True)

    reports = DATA / options.data / "reports.csv"
    (features,) = reports.parent.glob("features.*")
    splits, exclude = "70,10,20", "patient"
    if options.hospitals_apart:
        cases = icl_eval.load_dataset(reports).cases
        splits, exclude = splits_by_hospital(cases, options.out / "splits.csv"), "hospital"
    data = icl_eval.load_dataset(reports, features=features, splits=splits)
    model = {"pathgenic": options.out / "checkpoint"}
    icl_eval.train(
        "pathgenic", data, model=BASE, out=model["pathgenic"], exclude=exclude, **TRAINING
    )

    run, pooled = options.out / "run", options.out / "pooled"
    print_scores(icl_eval.evaluate(data, exclude=exclude, out=pooled).scores)
    shared = {"model": model, "exclude": exclude, "retrieve_by": "tokens", "max_new_tokens": 300}
    context = ["guideline", "feedback", "guideline,feedback"]
    icl_eval.evaluate(data, k=[0, 1], context=context, out=run, **shared)
    result = icl_eval.evaluate(data, k=5, decode="consensus", out=run, **shared)
    print_scores(result.scores)
    bleu4 = result.table().dropna(subset="model").set_index("arm").bleu4
    for folder in (pooled, run):
        found = icl_eval.compare(f"{folder}:copy-nearest", f"{run}:{bleu4.idxmax()}")
        print(f"{bleu4.idxmax()} less copy-nearest in {folder}: {found.metrics['bleu4']}")


if __name__ == "__main__":
    main()
