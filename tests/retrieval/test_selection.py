import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import chisquare, zscore

from icl_eval import Case, InputError
from icl_eval.data.arm import Arm
from icl_eval.methods.selectors import SELECTORS, select
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.recipe import IndexRecipe, load_recipe


def pools_of(vectors, patients, hospitals, exclude="patient", recipe=None, seed=0):
    cases = [
        Case(id=str(n), report="", patient=f"p{patient}", hospital=f"h{hospital}")
        for n, (patient, hospital) in enumerate(zip(patients, hospitals, strict=True))
    ]
    return Pools(
        pool=cases,
        queries=cases,
        vectors={None: {case.id: vector for case, vector in zip(cases, vectors, strict=True)}},
        exclude=exclude,
        seed=seed,
        words=100,
        recipe=recipe or IndexRecipe(),
    )


def chosen(pools, selector, k):
    offers = (pools.offer(Arm(), case) for case in pools.queries)
    part = SELECTORS.find(selector)
    return [
        select(part, query, candidates, min(k, len(candidates))) for query, candidates in offers
    ]


def places(examples):
    return [int(example.case.id) for example in examples]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    size=st.integers(6, 90),
    groups=st.integers(2, 40),
    k=st.integers(1, 12),
    exclude=st.sampled_from(["patient", "hospital", "self"]),
)
def test_neighbours_equal_brute_force_and_no_selector_breaks_an_exclusion(
    seed, size, groups, k, exclude
):
    rng = np.random.default_rng(seed)
    patients, hospitals = rng.integers(groups, size=size), rng.integers(3, size=size)
    scales = 10.0 ** rng.integers(-4, 7, size=12)
    vectors = (
        rng.normal(size=(size, 12)) + 2 * rng.normal(size=(groups, 12))[patients] + 50
    ) * scales
    barred = {
        "self": np.eye(size, dtype=bool),
        "patient": patients[:, None] == patients,
        "hospital": (patients[:, None] == patients) | (hospitals[:, None] == hospitals),
    }[exclude]
    distances = np.where(barred, np.inf, cdist(zscore(vectors), zscore(vectors), "cosine"))
    wanted = np.minimum((~barred).sum(axis=1), k)
    pools = pools_of(vectors, patients, hospitals, exclude)

    for query, examples in enumerate(chosen(pools, "nearest", k)):
        assert places(examples) == distances[query].argsort()[: wanted[query]].tolist()
        similarities = [example.similarity for example in examples]
        np.testing.assert_allclose(similarities, 1 - distances[query, places(examples)], atol=1e-5)
        everyone = list(pools.offer(Arm(), pools.queries[query])[1])
        assert places(everyone) == distances[query].argsort()[: (~barred[query]).sum()].tolist()
    for selector in ("random", "diverse") if wanted.min() else ():
        pairs = zip(chosen(pools, selector, k), chosen(pools, selector, k + 1), strict=True)
        for query, (examples, more) in enumerate(pairs):
            assert len(set(places(examples))) == wanted[query]
            assert not barred[query, places(examples)].any()
            assert set(places(examples)) <= set(places(more))


def test_a_dominant_hospital_is_left_out_of_the_search_rather_than_searched_past(monkeypatch):
    rng = np.random.default_rng(0)
    hospitals = (np.arange(400) >= 360).astype(int)
    vectors = rng.normal(size=(400, 8)) + 6 * hospitals[:, None]
    distances = cdist(zscore(vectors), zscore(vectors), "cosine") + 9 * (
        hospitals[:, None] == hospitals
    )
    depths, candidates = [], SlideIndex._candidates
    monkeypatch.setattr(
        SlideIndex, "_candidates", lambda *given: depths.append(given[2]) or candidates(*given)
    )

    found = chosen(pools_of(vectors, range(400), hospitals, "hospital"), "nearest", 3)

    assert list(map(places, found)) == distances.argsort(axis=1)[:, :3].tolist()
    assert max(depths) < 20


def test_random_examples_are_uniform_and_follow_the_seed():
    vectors = np.random.default_rng(0).normal(size=(10, 4))
    draws = [
        places(chosen(pools_of(vectors, range(10), [0] * 10, seed=seed), "random", 1)[0])[0]
        for seed in range(400)
    ]
    assert chisquare(np.bincount(draws)[1:]).pvalue > 0.01


def test_diverse_passes_over_copies_of_the_nearest():
    vectors = np.array([[1, 0, 0], *[[1, 0.4, 0]] * 3, [1, -0.5, 0], [-1, 0, 1]], dtype=float)
    pools = pools_of(vectors, range(6), [0] * 6, recipe=IndexRecipe(standardise=False))

    assert places(chosen(pools, "nearest", 2)[0]) == [1, 2]
    assert places(chosen(pools, "diverse", 2)[0]) == [1, 4]


def test_an_approximate_index_still_returns_k_when_its_cells_hold_only_the_patient():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(8), 50)
    vectors = 20 * rng.normal(size=(8, 16))[patients] + rng.normal(size=(400, 16))
    recipe = IndexRecipe(faiss="IVF8,Flat", search="nprobe=1")

    for query, examples in enumerate(
        chosen(pools_of(vectors, patients, patients, recipe=recipe), "nearest", 5)
    ):
        assert len(examples) == 5
        assert patients[query] not in patients[places(examples)]


def test_constant_and_empty_features_say_nothing():
    vectors = np.random.default_rng(0).normal(size=(20, 5))
    vectors[3, 2] = np.nan
    padded = np.hstack([vectors, np.full((20, 1), 0.1), np.full((20, 1), np.nan)])
    index = SlideIndex.build(padded, IndexRecipe())

    assert not index.units[:, 5:].any()
    assert index.units[3, 2] == pytest.approx(0, abs=1e-6)


def test_recipes_load_and_bad_ones_name_the_cause(tmp_path):
    assert load_recipe("resnet").tiles.encoder == "microsoft/resnet-50"
    assert load_recipe("vit", encoder="mine").tiles.encoder == "mine"
    (tmp_path / "own.yaml").write_text("poling: max\n")
    with pytest.raises(InputError, match="'poling' is not a setting"):
        load_recipe(tmp_path / "own.yaml")
    with pytest.raises(InputError, match="--index default"):
        SlideIndex.build(np.eye(4), load_recipe("large"))
