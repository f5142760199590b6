import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from icl_eval.metrics.statistics.bootstrap import Bootstrap, Difference, holm
from icl_eval.metrics.statistics.totals import mean_of

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))


def patients(number):
    return [f"p{place}" for place in range(number)]


@pytest.mark.parametrize("most_slides", [1, 5])
@pytest.mark.parametrize("shape", SIMULATION["SHAPES"])
def test_intervals_cover_the_truth_and_true_nulls_are_rarely_rejected(shape, most_slides):
    coverage, rejected = SIMULATION["calibrate"](
        SIMULATION["SHAPES"][shape], patients=100, most_slides=most_slides, trials=1000
    )
    assert 0.93 <= coverage <= 0.97
    assert 0.03 <= rejected <= 0.07


def test_more_slides_of_the_same_patients_do_not_narrow_an_interval():
    values = np.random.default_rng(0).random(40)

    [once] = Bootstrap(patients(40), seed=0).estimates([mean_of(values)])
    [repeated] = Bootstrap(patients(40) * 5, seed=0).estimates([mean_of(np.tile(values, 5))])

    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("size", [6, 200])
def test_normal_scores_give_students_answer(size):
    rng = np.random.default_rng(1)
    first = rng.normal(0.5, 0.05, size)
    second = first + rng.normal(0.003, 0.02, size)

    [found] = Bootstrap(patients(size), seed=0).differences([(mean_of(first), mean_of(second))])

    student = scipy.stats.ttest_rel(second, first)
    assert found.p == pytest.approx(student.pvalue, abs=0.04)
    low, high = student.confidence_interval()
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_one_patient_gives_no_interval_and_no_p_value():
    bootstrap, score = Bootstrap(["p"] * 3, seed=0), mean_of([0.1, 0.2, 0.6])

    [estimate], [test] = bootstrap.estimates([score]), holm(bootstrap.differences([(score, score)]))

    assert (estimate.low, estimate.high, test.low, test.high, test.p) == (None,) * 5


def test_equal_scores_are_not_taken_for_certainty():
    [zeros] = Bootstrap(patients(30), seed=0).estimates([mean_of([0] * 30)])
    assert (zeros.low, zeros.high) == pytest.approx(scipy.stats.binomtest(0, 30).proportion_ci())

    low, high = mean_of([0.1] * 3), mean_of([0.9] * 3)
    gain, same = Bootstrap(patients(3), seed=0).differences([(low, high), (low, low)])
    assert gain.p == scipy.stats.binomtest(3, 3).pvalue
    assert same == Difference(0, 0, 0, 1, 1)


def test_holm_steps_down_and_never_decreases():
    family = [Difference(0, 0, 0, p, p) for p in (0.01, 0.04, 0.03, 0.005, 0.9)]
    assert [member.p for member in holm(family)] == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
