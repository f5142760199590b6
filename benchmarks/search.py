"""Times the `large` index recipe against exact search, with each query's patient excluded.

    python benchmarks/search.py [--vectors 1000000] [--width 384] [--queries 2000]

The vectors are synthetic: 2,000 overlapping clusters, in which each patient has four slides.
"""

import argparse

import numpy as np
from common import timed

from icl_eval import Case
from icl_eval.retrieval.exclusion import Exclusions
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.recipe import load_recipe

CLUSTERS, SLIDES_A_PATIENT, K = 2_000, 4, 10


def clustered(size, width, spread):
    rng = np.random.default_rng(0)
    patients = size // SLIDES_A_PATIENT
    centres = rng.standard_normal((CLUSTERS, width), dtype=np.float32)
    looks = centres[rng.integers(CLUSTERS, size=patients)]
    looks += spread * rng.standard_normal((patients, width), dtype=np.float32)
    vectors = np.repeat(looks, SLIDES_A_PATIENT, axis=0)
    vectors += 0.5 * rng.standard_normal(vectors.shape, dtype=np.float32)
    return vectors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--queries", type=int, default=2_000)
    parser.add_argument("--spread", type=float, default=1.5, help="of a cluster; centres have 1")
    options = parser.parse_args()
    vectors = clustered(options.vectors, options.width, options.spread)
    pool = [
        Case(id=str(n), report="", patient=str(n // SLIDES_A_PATIENT)) for n in range(len(vectors))
    ]
    chosen = np.random.default_rng(1).choice(len(pool), options.queries, replace=False)
    exclusions = Exclusions(pool, [pool[place] for place in chosen], "patient")

    results = {}
    for name in ("default", "large"):
        building, index = timed(lambda name=name: SlideIndex.build(vectors, load_recipe(name)))
        results[name] = timed(lambda index=index: index.nearest(index.units[chosen], K, exclusions))
        print(f"{name:<8} build {building:6.1f} s, search {results[name][0]:6.2f} s", flush=True)
        del index
    (exact, truth), (approximate, found) = results.values()
    recall = np.mean([len(set(a) & set(b)) / K for a, b in zip(truth, found, strict=True)])
    print(f"{exact / approximate:.1f}x at recall@{K} of {recall:.3f}")


if __name__ == "__main__":
    main()
