"""How often the verdict says that a model beats random examples, when it does and when it does not.

The scores are synthetic. They go through the same code as a run's, from rows to the answer.
"""

import argparse

import numpy as np

from icl_eval import Arm
from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer

PATIENTS = 100
GRIDS = ([3], [1, 3], [1, 2, 3, 5])


def written_score(prediction: str, reference: str) -> float:
    return float(prediction)


def trial(rng: np.random.Generator, ks: list[int], gain: float) -> tuple[bool, float, float]:
    """Whether the answer is Yes, the best arm's gain, and the gain chosen on other patients."""
    ease = rng.beta(2, 8, PATIENTS)  # Some cases are easy for every arm.
    rows = []
    for k in ks:
        for selector in ("nearest", "random"):
            arm = Arm(name=f"{k}/{selector}", kind="model", model="m", k=k, selector=selector)
            scores = ease * rng.exponential(size=PATIENTS) * (rng.random(PATIENTS) < 0.5)
            scores += gain * (selector == "nearest")
            rows += [
                Prediction(axes=arm, id=str(n), patient=str(n), prediction=str(v), reference="x")
                for n, v in enumerate(scores)
            ]
    table = score_arms(rows, Scorer(metrics=[written_score], seed=int(rng.integers(2**31))))
    (answer,) = table.answers
    best = answer.test.difference
    held_out = best if answer.held_out is None else answer.held_out
    return answer.test.is_significant and best > 0, best, held_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    print("| True gain | Values of k | Says Yes | The best arm's gain | Chosen on other patients |")
    print("|---|---|---|---|---|")
    for gain in (0, 0.07):
        for ks in GRIDS:
            yes, best, held_out = np.mean([trial(rng, ks, gain) for _ in range(trials)], axis=0)
            print(f"| {gain} | {len(ks)} | {yes:.1%} | {best:+.3f} | {held_out:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
