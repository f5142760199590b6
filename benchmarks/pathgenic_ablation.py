"""Trains PathGenIC on a small real dataset and runs its ablation.

    python benchmarks/pathgenic_ablation.py OUT [--data lung-hif|ctranspath]
        [--folds 0 1 2 3 4 | --hospitals-apart]

Each fold trains a model of its own, and the five together test every patient once. It reads the
data from ICL_EVAL_TEST_DATA, and resumes if it is run again, so folds can first run side by side.
"""

import argparse
import csv
import logging
import random
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from common import DATA

import icl_eval
from icl_eval.report.terminal import print_scores
from icl_eval.support.lines import write_lines

FOLDS = 5
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A slide is one vector here, and there are under 200 reports to learn from rather than 6,152.
CONNECTOR = {"tokens": 8, "width": 256, "dropout": 0.3, "alignment_epochs": 20}
ADAPTERS = {"lora_rank": 32, "lora_alpha": 64, "learning_rate": 1e-3, "epochs": 5}
TRAINING = {**CONNECTOR, **ADAPTERS, "report_words": 100}


def splits_of_fold(cases, fold):
    """Fold 0 is the cases' own split. The others share out its remaining patients to test on."""
    if fold == 0:
        return {case.id: case.split for case in cases}
    patients = sorted({case.patient for case in cases})
    untested = sorted({case.patient for case in cases if case.split != "test"})
    random.Random(0).shuffle(untested)
    test = untested[fold - 1 :: FOLDS - 1]
    val = random.Random(fold).sample(sorted({*patients} - {*test}), len(patients) // 10)
    split_of = dict.fromkeys(test, "test") | dict.fromkeys(val, "val")
    return {case.id: split_of.get(case.patient, "train") for case in cases}


def splits_by_hospital(cases):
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
    return {case.id: split_of[case.hospital] for case in cases}


def ablate(reports, splits, exclude, out):
    """Every arm's predictions for the test split."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / "splits.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "split"), *splits.items()])
    (features,) = reports.parent.glob("features.*")
    data = icl_eval.load_dataset(reports, features=features, splits=out / "splits.csv")
    model = {"pathgenic": out / "checkpoint"}
    icl_eval.train(
        "pathgenic", data, model=BASE, out=model["pathgenic"], exclude=exclude, **TRAINING
    )

    pooled = icl_eval.evaluate(data, exclude=exclude, out=out / "pooled").predictions
    shared = {"model": model, "exclude": exclude, "retrieve_by": "tokens", "max_new_tokens": 300}
    context = ["guideline", "feedback", "guideline,feedback"]
    icl_eval.evaluate(data, k=[0, 1], context=context, out=out / "run", **shared)
    result = icl_eval.evaluate(data, k=5, decode="consensus", out=out / "run", **shared)
    searching = [row for row in pooled if row.arm in ("copy-nearest", "consensus")]
    return [*(replace(row, arm=f"{row.arm}-pooled") for row in searching), *result.predictions]


def report(rows, path):
    write_lines(path, map(asdict, rows))
    scores = icl_eval.score_file(path)
    print_scores(scores)
    trained = [row.arm for row in rows if row.model]
    best = scores.table().set_index("arm").bleu4[trained].idxmax()
    for baseline in ("copy-nearest-pooled", "copy-nearest"):
        found = icl_eval.compare(f"{path}:{baseline}", f"{path}:{best}")
        print(f"{best} less {baseline}: {found.metrics['bleu4']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", choices=["lung-hif", "ctranspath"], default="lung-hif")
    splitting = parser.add_mutually_exclusive_group()
    splitting.add_argument("--folds", type=int, nargs="+", choices=range(FOLDS), default=[0])
    splitting.add_argument("--hospitals-apart", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("icl_eval").setLevel(logging.INFO)

    reports = DATA / options.data / "reports.csv"
    cases = icl_eval.load_dataset(reports, splits="70,10,20").cases
    if options.hospitals_apart:
        exclude, plans = "hospital", {"hospitals-apart": splits_by_hospital(cases)}
    else:
        exclude, plans = "patient", {f"fold-{n}": splits_of_fold(cases, n) for n in options.folds}
    out = options.out / options.data
    rows = [row for name in plans for row in ablate(reports, plans[name], exclude, out / name)]
    report(rows, out / f"{'+'.join(plans)}.jsonl")


if __name__ == "__main__":
    main()
