"""`icl-eval score` beside a plain script on nltk and rouge-score, each as a whole process.

    python benchmarks/score.py [--pairs 7690]

Both compute BLEU-1 to 4, METEOR and ROUGE-L under first100; only ours adds intervals. The texts are
runs of words from the real reports under ICL_EVAL_TEST_DATA (default ../shared/data). No text is
used twice, even after the cut, so remembering one gains nothing.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from common import DATA

CUT = 100
TOLERANCE = 1e-9


def real_reports() -> list[list[str]]:
    annotation = json.loads((DATA / "histgen" / "annotation.json").read_text(encoding="utf-8"))
    texts = [record["report"] for records in annotation.values() for record in records]
    for name in ("ctranspath/reports.csv", "lung-hif/reports.csv", "breast/labelled-reports.csv"):
        with (DATA / name).open(encoding="utf-8", newline="") as file:
            texts += [row["report"] for row in csv.DictReader(file)]
    return [words for words in map(str.split, texts) if len(words) > CUT]


def write_pairs(path: Path, pairs: int) -> None:
    rng, reports = random.Random(0), real_reports()
    starts = [(words, start) for words in reports for start in range(len(words) - CUT)]
    rng.shuffle(starts)
    texts: dict[str, str] = {}
    for words, start in starts:
        texts[" ".join(words[start : start + CUT])] = " ".join(words[start : start + 2 * CUT])
        if len(texts) == 2 * pairs:
            break
    else:
        raise SystemExit(f"The reports give only {len(texts) // 2} distinct pairs.")
    chosen = list(texts.values())
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = zip(range(pairs), chosen[::2], chosen[1::2], strict=True)
        csv.writer(file).writerows([("id", "prediction", "reference"), *rows])


def plain_script(path: Path) -> None:
    from nltk.translate.bleu_score import sentence_bleu
    from nltk.translate.meteor_score import meteor_score
    from rouge_score.rouge_scorer import RougeScorer

    warnings.simplefilter("ignore")
    rouge = RougeScorer(["rougeL"])
    weights = [(1 / n,) * n for n in (1, 2, 3, 4)]
    scores = []
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            ours, theirs = row["prediction"].split()[:CUT], row["reference"].split()[:CUT]
            rouge_l = rouge.score(" ".join(theirs), " ".join(ours))["rougeL"].fmeasure
            bleu = sentence_bleu([theirs], ours, weights)
            scores.append([*bleu, meteor_score([theirs], ours), rouge_l])
    keys = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l")
    means = (sum(column) / len(scores) for column in zip(*scores, strict=True))
    print(json.dumps(dict(zip(keys, means, strict=True))))


def timed(*arguments: object) -> tuple[float, dict]:
    started = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"NLTK_DATA": str((DATA / "nltk_data").absolute())},
    )
    return time.perf_counter() - started, json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=7690)
    parser.add_argument("--plain", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.plain:
        plain_script(arguments.plain)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.csv")
        write_pairs(path, arguments.pairs)
        our_seconds, ours = timed(
            "-m", "icl_eval", "score", path, "--metrics", "bleu,meteor,rouge_l", "--json"
        )
        plain_seconds, plain = timed(__file__, "--plain", path)
    metrics = ours["arms"][0]["metrics"]
    gap = max(abs(metrics[key]["value"] - value) for key, value in plain.items())
    print(f"{arguments.pairs} distinct pairs")
    print(f"nltk and rouge-score  {plain_seconds:7.2f} s")
    print(f"icl-eval score        {our_seconds:7.2f} s")
    print(f"ratio                 {plain_seconds / our_seconds:7.1f} x")
    print(f"largest difference    {gap:7.0e}")
    if gap > TOLERANCE:
        raise SystemExit("The two disagree.")


if __name__ == "__main__":
    main()
