"""How often the 95% intervals cover the truth, and how often the paired test rejects a true null.

    python benchmarks/calibration.py [--trials 2000]

The scores are synthetic and seeded. Slides of one patient share most of their score, as they do
when they share a report.
"""

import argparse
from collections.abc import Callable

import numpy as np

from icl_eval.metrics.statistics.bootstrap import Bootstrap
from icl_eval.metrics.statistics.totals import Statistics, mean_of
from icl_eval.metrics.text.bleu import corpus_bleu
from icl_eval.metrics.text.tokens import TokenPairs

# Draws one arm's statistics, given each case's patient.
Draw = Callable[[np.random.Generator, np.ndarray], Statistics]
CORPUS_BLEU4 = corpus_bleu(TokenPairs(["a"], ["a"]))["bleu4"].score


def bell_shaped(rng: np.random.Generator, patient: np.ndarray) -> Statistics:
    """Like ROUGE-L."""
    shared = rng.beta(4, 16, patient.max() + 1)[patient]
    return mean_of(0.8 * shared + 0.2 * rng.beta(4, 16, len(patient)))


def mostly_zero(rng: np.random.Generator, patient: np.ndarray) -> Statistics:
    """Like unsmoothed sentence BLEU-4: 0 for four patients in five, and skewed for the rest."""
    patients = patient.max() + 1
    shared = (rng.random(patients) < 0.2) * rng.beta(1.5, 12, patients)
    return mean_of(shared[patient] * rng.uniform(0.8, 1, len(patient)))


def corpus(rng: np.random.Generator, patient: np.ndarray) -> Statistics:
    """Corpus BLEU-4 from n-gram counts, with a brevity penalty."""
    patients = patient.max() + 1
    skill = rng.beta(6, 10, patients)[patient]
    proposed = rng.integers(40, 101, len(patient))[:, None] - np.arange(4)
    matched = rng.binomial(proposed, skill[:, None] ** np.arange(1, 5))
    reference_length = rng.integers(60, 100, patients)[patient]
    rows = np.column_stack([matched, proposed, reference_length]).astype(float)
    return Statistics(rows, CORPUS_BLEU4)


SHAPES: dict[str, Draw] = {"bell-shaped": bell_shaped, "mostly zero": mostly_zero, "corpus": corpus}


def calibrate(draw: Draw, *, patients: int, most_slides: int, trials: int) -> tuple[float, float]:
    """The share of intervals that cover the truth, and of true nulls rejected at 0.05."""
    rng = np.random.default_rng(0)
    truth = draw(rng, np.arange(400_000)).value
    covered = rejected = done = 0
    while done < trials:
        # Trials share a cohort in batches, as the arms of a run do, which is far quicker.
        patient = np.repeat(np.arange(patients), rng.integers(1, most_slides + 1, patients))
        bootstrap = Bootstrap(list(map(str, patient)), seed=done)
        pairs = [(draw(rng, patient), draw(rng, patient)) for _ in range(min(50, trials - done))]
        estimates = bootstrap.estimates([first for first, _ in pairs])
        covered += sum(estimate.low <= truth <= estimate.high for estimate in estimates)
        rejected += sum(test.p < 0.05 for test in bootstrap.differences(pairs))
        done += len(pairs)
    return covered / trials, rejected / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("| Scores | Patients | Slides each | Coverage | True nulls rejected |")
    print("|---|---|---|---|---|")
    for name, draw in SHAPES.items():
        for patients, most_slides in ((10, 1), (30, 1), (30, 5), (100, 1), (100, 5)):
            coverage, rejected = calibrate(
                draw, patients=patients, most_slides=most_slides, trials=trials
            )
            slides = "1" if most_slides == 1 else f"1 to {most_slides}"
            print(f"| {name} | {patients} | {slides} | {coverage:.1%} | {rejected:.1%} |")


if __name__ == "__main__":
    main()
