"""How often the quality filter keeps real summaries and rejects ones corrupted by this program.

python benchmarks/curation_quality.py ocr-and-summary.csv [--part development]

The table has id, category, ocr and summary. The filter was developed on one seeded half.
"""

import argparse
import csv
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from icl_eval.curation.classifier import fit_classifier
from icl_eval.curation.cleaning import clean_pages
from icl_eval.curation.quality import check_summary
from icl_eval.support.files import digest

LABELLED_PAIRS = 88  # As many as PathText's authors labelled.


def both_ways(*pairs):
    return [(rf"\b{a}\b", b) for pair in pairs for a, b in (pair, pair[::-1])]


FLIPS = {
    "verdict": [
        *both_ways(("positive", "negative"), ("present", "absent")),
        (r"\bfree of\b", "involved by"),
        (r"\buninvolved\b", "involved"),
    ],
    "negation": [
        (r"\bno (?=evidence|signs)", ""),
        (r"(?<!no )\bevidence of", "no evidence of"),
        (r"\bno (?=\w+ (?:invasion|involvement)|metasta|necrosis)", ""),
        (r"\bwithout\b", "with"),
        (r"\bnot (?=identified|present|involved|seen|observed)", ""),
    ],
    "side": both_ways(("left", "right")),
    "grade": [
        (r"\b(?:well|moderately)(?=[ -]differentiated)", "poorly"),
        (r"\bpoorly(?=[ -]differentiated)", "well"),
        (r"\bhigh(?=[ -]grade)", "low"),
        (r"\blow(?=[ -]grade)", "high"),
        (r"(?<=grade )[12]\b", "3"),
        (r"(?<=grade )[34]\b", "1"),
        (r"(?<=grade )(?:I|II)\b", "III"),
        (r"(?<=grade )(?:III|IV)\b", "I"),
    ],
    "stage": [(r"(?<=pT)[12]", "3"), (r"(?<=pT)[34]", "1"), (r"N0\b", "N1"), (r"N[12]\b", "N0")],
    "type": both_ways(
        ("ductal", "lobular"),
        ("adenocarcinoma", "squamous cell carcinoma"),
        ("benign", "malignant"),
    ),
}


def read_part(path, part):
    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: digest(0, row["id"]))
    half = len(rows) // 2
    chosen = {"development": rows[:half], "held-out": rows[half:], "whole": rows}[part]
    return [row | {"ocr": clean_pages([row["ocr"]])} for row in chosen]


def flip(summary, rng):
    """One finding changed, chosen evenly among all the places where a rule applies."""
    places = [
        (kind, match, new)
        for kind, rules in FLIPS.items()
        for pattern, new in rules
        for match in re.finditer(pattern, summary, re.IGNORECASE)
    ]
    if not places:
        return None
    kind, match, new = rng.choice(places)
    return kind, summary[: match.start()] + new + summary[match.end() :]


def cases(rows, seed=0):
    """(group, kind of flip, source, summary), for each row untouched, swapped and flipped."""
    rng = random.Random(seed)
    for row in rows:
        yield "untouched", "", row["ocr"], row["summary"]
        peers = [r for r in rows if r["category"] == row["category"] and r["id"] != row["id"]]
        if peers:
            yield "swapped", "", row["ocr"], rng.choice(peers)["summary"]
        if flipped := flip(row["summary"], rng):
            yield "flipped", flipped[0], row["ocr"], flipped[1]


def rejection_counts(rows, *, seed=0, classifier=None):
    """For each group and each kind of flip: (rejected, all)."""
    rejected, total = Counter(), Counter()
    for group, kind, source, summary in cases(rows, seed):
        is_rejected = bool(check_summary(source, summary, classifier=classifier))
        for name in (group, f"flipped: {kind}") if kind else (group,):
            rejected[name] += is_rejected
            total[name] += 1
    return {name: (rejected[name], total[name]) for name in sorted(total)}


def write_labels(rows, path):
    pairs = random.Random(0).sample(list(cases(rows)), LABELLED_PAIRS)
    with path.open("w", encoding="utf-8", newline="") as file:
        labelled = [(s, t, "good" if group == "untouched" else "bad") for group, _, s, t in pairs]
        csv.writer(file).writerows([("text", "summary", "label"), *labelled])
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--part", choices=("development", "held-out", "whole"), default="held-out")
    arguments = parser.parse_args()
    rows = read_part(arguments.table, arguments.part)
    with tempfile.TemporaryDirectory() as folder:
        labels = write_labels(read_part(arguments.table, "development"), Path(folder, "l.csv"))
        fitted = fit_classifier(labels)
    for title, classifier in (("default", None), (f"fitted on {LABELLED_PAIRS} pairs", fitted)):
        print(f"Rejected by the filter ({title}), part {arguments.part}:")
        for name, (rejected, total) in rejection_counts(rows, classifier=classifier).items():
            print(f"  {name:<20}{rejected:>4} of {total:<4}{rejected / total:>7.1%}")


if __name__ == "__main__":
    main()
