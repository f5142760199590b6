"""The axes that reviewers ask for, and the controls."""

import random
from collections import Counter

import numpy as np
import pytest
from nltk.translate.bleu_score import sentence_bleu
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import icl_eval
from icl_eval import InputError
from icl_eval.prompting.messages import image_paths
from tests.cohorts import (
    Echo,
    arguments,
    copier,
    load_cohort,
    model_rows,
    rows_by_arm,
    rows_of,
    write_cohort,
)

QUICK = {"metrics": "bleu4"}


def pairs(result, kind):
    return {(one.arm, one.baseline) for one in result.scores.comparisons if one.kind == kind}


@pytest.mark.parametrize("exclude", ["patient", "hospital"])
def test_folds_query_each_case_once_from_the_other_folds(exclude, tmp_path):
    rows = [
        r | {"hospital": f"h{n // 2 % 7}"} for n, r in enumerate(rows_of(42, slides_a_patient=2))
    ]
    options = {"folds": 3, "exclude": exclude, "k": 2, "context": "guideline", **QUICK}
    data = write_cohort(tmp_path, rows)
    result = icl_eval.evaluate(data, model=Echo(), **options)
    fold = {row.id: row.fold for row in rows_by_arm(result)["copy-nearest"]}

    assert (result.scores.n, set(fold.values())) == (42, {0, 1, 2})
    assert len({(row[exclude], fold[row["id"]]) for row in rows}) == len({r[exclude] for r in rows})
    assert max(Counter(fold.values()).values()) <= 18
    for row in result.predictions:
        read = {r["id"] for r in rows if f"mark{r['patient'][1:]}x" in row.prediction}
        assert row.fold not in {fold[id_] for id_ in (*row.examples, *read)}
    shuffled = write_cohort(tmp_path / "b", random.Random(0).sample(rows, 42))
    for seeds, same in (({}, True), ({"seed": 1, "split_seed": 0}, True), ({"seed": 1}, False)):
        other = icl_eval.evaluate(shuffled, **options | seeds)
        assert ({row.id: row.fold for row in other.predictions} == fold) == same


def test_repeats_make_one_row_that_is_the_mean_of_its_draws(tmp_path):
    data, model = write_cohort(tmp_path, cases=30), Echo()
    options = {
        "k": 1,
        "select": ["nearest", "random"],
        "out": tmp_path / "run",
        "metrics": "rouge_l",
    }
    once = icl_eval.evaluate(data, model=Echo(), **options)
    result = icl_eval.evaluate(data, model=model, repeats=4, **options)
    rows, table = rows_by_arm(result)["echo/k1/random"], result.table().set_index("arm")
    draws = [
        icl_eval.score(
            *zip(*((r.prediction, r.reference) for r in rows if r.repeat == n), strict=True),
            metrics="rouge_l",
        )["rouge_l"].value
        for n in range(4)
    ]

    assert rows[:30] == rows_by_arm(once)["echo/k1/random"]
    assert len({row.examples for row in rows if row.id == "s0"}) > 1
    assert table.repeats[table.repeats > 1].index.tolist() == [
        *("random", "random-same-category", "random-same-hospital", "echo/k1/random")
    ]
    assert set(table.n) == {30}
    assert table.rouge_l["echo/k1/random"] == pytest.approx(np.mean(draws))
    assert table.rouge_l_repeat_sd["echo/k1/random"] == pytest.approx(np.std(draws, ddof=1))
    assert icl_eval.score_file(tmp_path / "run", metrics="rouge_l").arms == result.scores.arms
    assert icl_eval.evaluate(data, model=Echo(), **options) == result


def test_each_order_is_shown_and_listed(tmp_path):
    data, model = write_cohort(tmp_path), Echo()
    reports, options = {c.id: c.report for c in data.cases}, {"k": [1, 4], "out": tmp_path / "run"}
    icl_eval.evaluate(data, model=Echo(), **options)
    result = icl_eval.evaluate(
        data, model=model, order="nearest-first,nearest-last,shuffled", **options
    )
    arms = rows_by_arm(result)
    first, last, shuffled = (
        arms[f"echo/k4/{o}"] for o in ("nearest-first", "nearest-last", "shuffled")
    )

    assert len(model_rows(result)) == 12 * 4 and len(model.requests) <= 24
    for a, b, c in zip(first, last, shuffled, strict=True):
        assert list(a.similarities) == sorted(a.similarities, reverse=True)
        assert (b.examples, b.similarities) == (a.examples[::-1], a.similarities[::-1])
        assert sorted(c.examples, key=lambda id_: c.prediction.index(reports[id_])) == list(
            c.examples
        )
    assert (
        len(
            {tuple(map(a.examples.index, c.examples)) for a, c in zip(first, shuffled, strict=True)}
        )
        > 4
    )
    assert pairs(result, "order") == {
        (f"echo/k4/{o}", "echo/k4/nearest-first") for o in ("nearest-last", "shuffled")
    }


def test_a_long_prompt_loses_its_farthest_example_in_any_order(tmp_path):
    class Short(Echo):
        def answer(self, request):
            too_long = icl_eval.Failure(id=request.id, reason="long", too_long=True)
            return too_long if len(request.messages) > 5 else super().answer(request)

    result = icl_eval.evaluate(write_cohort(tmp_path), model=Short(), k=3, order="nearest-last")
    for row, near in zip(model_rows(result), rows_by_arm(result)["consensus"], strict=True):
        assert row.examples == near.examples[1::-1]


def test_pools_are_nested_and_each_has_its_own_rivals(tmp_path):
    offered = {}

    def spy(query, candidates, k):
        offered[len(candidates)] = {case.id for case, _ in candidates}
        return candidates[:k]

    data = write_cohort(tmp_path, cases=40, splits=["train"] * 3 + ["test"])
    result = icl_eval.evaluate(
        data, model=Echo(), k=[0, 2], select=spy, pool_size="5,15,all", **QUICK
    )

    assert offered[5] < offered[15] < offered[30]
    assert all(set(r.examples) <= offered[r.axes.pool_size or 30] for r in result.predictions)
    assert pairs(result, "k0") == {
        (f"echo/k2{end}", "echo/k0") for end in ("/pool5", "/pool15", "")
    }
    assert len({rival for _, rival in pairs(result, "model-free")}) == 1
    assert all(
        result.scores[a].arm.pool_size == result.scores[b].arm.pool_size
        for a, b in pairs(result, "same-pool")
    )
    assert {("echo/k2/pool15", "echo/k2/pool5"), ("echo/k2", "echo/k2/pool5")} < pairs(
        result, "pool_size"
    )


def test_the_luck_of_one_small_sample_is_not_an_effect_of_the_pools_size(tmp_path):
    """Reports differ in worth and slides say nothing of it, so every size is as good."""
    rng, rows = np.random.default_rng(0), rows_of(200, splits=["train", "test"])
    data = write_cohort(tmp_path, [row | {"report": str(rng.normal())} for row in rows])

    def worth(prediction, reference):
        return float(prediction)

    def is_effect(seed):
        scores = icl_eval.evaluate(data, pool_size=[6, "all"], seed=seed, metrics=worth).scores
        tests = (one for one in scores.comparisons if one.arm == "copy-nearest")
        return (next(tests).metrics["worth"].p_uncorrected or 1) < 0.05

    assert sum(map(is_effect, range(10))) <= 2


def test_a_failed_repeat_does_not_stop_the_swap_from_being_scored(tmp_path):
    answers = iter([None, *["Colon."] * 99])
    options = {"k": 1, "select": "random", "repeats": 2, "control": "swapped-slide", **QUICK}
    data = write_cohort(tmp_path, images=True)
    result = icl_eval.evaluate(data, model=lambda messages: next(answers), **options)
    assert [one.changed for one in result.scores.comparisons if one.changed is not None] == [0]


def test_a_field_is_never_another_patients(tmp_path):
    rows = [
        r | {"id": str(n), "patient": str(n + 3), "history": f"h{n}" * n}
        for n, r in enumerate(rows_of(6))
    ]
    result = icl_eval.evaluate(write_cohort(tmp_path, rows), model=Echo(), k=0, fields="history")
    assert ["History" in row.prediction for row in model_rows(result)] == [False] + [True] * 5


def test_two_sets_of_features_share_one_table(cli, tmp_path):
    data = write_cohort(tmp_path, cases=20)
    ids, noise = [case.id for case in data.cases], np.random.default_rng(1).normal(size=(20, 9))
    np.savez(tmp_path / "noise.npz", ids=ids, features=noise)
    words = ["run", *arguments(tmp_path), "--model", "tests.cohorts:Echo", "--k", "0,1"]
    words += ["--select", "nearest,random", "--out", tmp_path / "run"]
    assert cli(*words).status == 0
    assert cli(*words, "--features", f"other={tmp_path / 'noise.npz'}").status == 0
    result, name = icl_eval.run_experiment(tmp_path / "run" / "config.yaml"), "tests.cohorts:Echo"
    arms, distances = (
        rows_by_arm(result),
        cdist(zscore(noise), zscore(noise), "cosine") + 9 * np.eye(20),
    )

    assert {arm.removeprefix(name) for arm in arms if name in arm} == {
        *("/k0", "/k1/nearest/features", "/k1/random", "/k1/nearest/other")
    }
    assert [row.examples[0] for row in arms["copy-nearest/other"]] == [
        ids[n] for n in distances.argmin(1)
    ]
    assert ("copy-nearest/other", "copy-nearest/features") in pairs(result, "features")
    assert (f"{name}/k1/nearest/other", f"{name}/k1/random") in pairs(result, "random")
    assert "never overwritten" in cli(*words).err
    renamed = {name: tmp_path / f"{file}.npz" for name, file in (("a", "features"), ("b", "noise"))}
    again = icl_eval.evaluate(
        icl_eval.load_dataset(data.sources.reports, features=renamed), out=tmp_path / "run"
    )
    assert (
        rows_by_arm(again)[f"{name}/k1/nearest/b"][0].examples
        == arms["copy-nearest/other"][0].examples
    )
    quality = result.retrieval().query("selector == 'nearest'").set_index("features")
    assert quality.category["features"] == 1 > quality.category["other"]
    assert quality.category_chance["other"] == pytest.approx(9 / 19)


def test_a_saved_pool_serves_another_cohort_and_bars_what_they_share(tmp_path):
    theirs = write_cohort(tmp_path / "theirs", cases=12, images=True)
    icl_eval.build_index(theirs, out=tmp_path / "index", encoder="uni")
    # Ours have their first four slides under other names; the fifth has an id of theirs.
    rows = [r | {"id": f"q{n}", "patient": f"x{n}"} for n, r in enumerate(rows_of(5))]
    rows[4]["id"] = "s9"
    ours, model = write_cohort(tmp_path / "ours", rows, images=True), Echo()
    vectors = (
        np.load(tmp_path / "theirs" / "features.npz")["features"][:5]
        + 0.3 * (np.arange(5) == 4)[:, None]
    )
    np.savez(tmp_path / "ours" / "features.npz", ids=[row["id"] for row in rows], features=vectors)
    ours = load_cohort(tmp_path / "ours")
    options = {
        "pool": tmp_path / "index",
        "k": 11,
        "out": tmp_path / "run",
        "encoder": "uni",
        **QUICK,
    }

    result = icl_eval.evaluate(ours, model=model, **options)

    everyone = {f"s{n}" for n in range(12)} - {"s9"} | {"pool:s9"}
    barred = [everyone - set(row.examples) for row in model_rows(result)]
    assert barred == [{"s0"}, {"s1"}, {"s2"}, {"s3"}, {"pool:s9"}]
    assert all(
        path.startswith(str(tmp_path / "run")) for path in image_paths(model.requests[0].messages)
    )
    assert icl_eval.evaluate(ours, model=Echo(), **options) == result
    vote = icl_eval.evaluate(ours, label="category", **options | {"out": None}).labels.arms[0]
    assert (vote.arm, vote.all["f1"].value) == ("neighbour-vote", 1)
    with pytest.raises(InputError, match=r"features from conch.*from uni"):
        icl_eval.evaluate(ours, model="no_such:model", pool=tmp_path / "index", encoder="conch")


def test_a_swapped_slide_changes_only_the_querys_image(tmp_path):
    data = write_cohort(tmp_path, cases=12, slides_a_patient=2, images=True)
    patients = {case.id: case.patient for case in data.cases}
    options = {"k": [0, 2], "control": "swapped-slide", "out": tmp_path / "run", **QUICK}
    result = icl_eval.evaluate(data, model=Echo(), **options)
    prompts = {
        (p["arm"], p["id"]): p["messages"] for p in icl_eval.export_prompts(tmp_path / "run")
    }

    for row in rows_by_arm(result)["echo/k2/swapped-slide"]:
        own, swapped = prompts["echo/k2", row.id], prompts[row.arm, row.id]
        assert row.kind == "control" and swapped[:-1] == own[:-1]
        assert swapped[-1]["content"][1:] == own[-1]["content"][1:]
        assert image_paths(swapped)[-1:] == image_paths(prompts["echo/k0", row.shown_slide])
        assert patients[row.shown_slide] not in {patients[id_] for id_ in (row.id, *row.examples)}
    assert "swapping the slide changes 0% of its reports" in str(result.verdict)


def test_fields_reach_the_prompt_and_mark_every_table(tmp_path):
    rows = [row | {"Site": f"site-{n}", "history": ""} for n, row in enumerate(rows_of())]
    data = write_cohort(tmp_path, rows)
    (tmp_path / "own.jinja").write_text("From {{ query.fields.site }}.")
    result = icl_eval.evaluate(
        data, model=Echo(), k=0, fields="site,history", prompt=["default", tmp_path / "own.jinja"]
    )
    arms = rows_by_arm(result)

    assert arms["echo/k0/own"][3].prediction == "From site-3."
    assert arms["echo/k0/default"][3].prediction.startswith("Site: site-3\nWrite")
    assert pairs(result, "prompt") == {("echo/k0/own", "echo/k0/default")}
    assert all("site, history" in frame.warning[0] for frame in (result.table(), result.per_case()))


def test_sampling_is_seeded_by_case_and_repeat(tmp_path):
    def sampler(messages, temperature=0, seed=None):
        return f"{temperature} {seed}"

    data, options = write_cohort(tmp_path), {"k": 0, "temperature": [0, 0.7], "repeats": 2, **QUICK}
    result = icl_eval.evaluate(data, model=[sampler, copier], **options)
    arms, fewer = rows_by_arm(result), icl_eval.evaluate(data, model=sampler, limit=3, **options)

    assert [row.prediction for row in arms["sampler/k0/t0"]] == ["0 None"] * 12
    assert len({row.prediction for row in arms["sampler/k0/t0.7"]}) == 24
    some, every = ({(r.id, r.repeat, r.prediction) for r in model_rows(x)} for x in (fewer, result))
    assert some < every
    assert "copier/k0/t0.7" not in arms and "does not reach copier" in " ".join(result.scores.notes)


def test_a_limit_is_a_nested_sample_and_a_saved_run_keeps_its_queries(tmp_path):
    def ids(rows, **options):
        return set(icl_eval.evaluate(write_cohort(tmp_path, rows), **QUICK | options).scores.ids)

    rows = rows_of(60)
    few = ids(rows[:30], limit=8, out=tmp_path / "run")

    assert few < ids(rows[:30], limit=16) and few != {f"s{n}" for n in range(8)}
    assert few == ids(rows[29::-1], limit=8) != ids(rows[:30], limit=8, seed=1)
    assert few == ids(rows, limit=8, out=tmp_path / "run") != ids(rows, limit=8)


def test_the_split_seed_draws_the_splits_alone(tmp_path):
    write_cohort(tmp_path, cases=40)
    files = {"reports": tmp_path / "reports.csv", "features": tmp_path / "features.npz"}

    def draws(load_seed, **seeds):
        data = icl_eval.load_dataset(**files, splits="70,10,20", seed=load_seed)
        return {
            r.id: r.examples
            for r in rows_by_arm(icl_eval.evaluate(data, **QUICK | seeds))["random"]
        }

    assert draws(3) == draws(0, split_seed=3) != draws(3, seed=1)
    assert draws(3).keys() == draws(0, seed=1, split_seed=3).keys() != draws(0).keys()


@pytest.mark.filterwarnings("ignore::UserWarning")  # NLTK's, on a score of 0.
@pytest.mark.parametrize("primary", ["bleu4", "rouge_l"])
def test_controls_are_what_they_say(primary, real_data):
    folder = real_data / "pan-cancer"
    data = icl_eval.load_dataset(folder / "reports.csv", features=folder / "means.npz")
    pool = []

    def spy(query, candidates):
        pool.append({case.id: case for case, _ in candidates})
        return ""

    result = icl_eval.evaluate(data, limit=25, pool_size=60, baseline=spy, metrics=primary)
    arms = rows_by_arm(result)
    offered = dict(zip(result.scores.ids, pool, strict=True))

    def has(row, test):
        return any(map(test, offered[row.id].values()))

    queries = arms["random"]
    local = [r.id for r in queries if has(r, lambda c, r=r: c.hospital == r.hospital)]
    typed = [
        r.id
        for r in queries
        if has(r, lambda c, r=r: c.category == r.category and c.hospital != r.hospital)
    ]
    assert [(r.id, r.same_hospital) for r in arms["random-same-hospital"]] == [
        (i, 1) for i in local
    ]
    assert [(r.id, r.same_category, r.same_hospital) for r in arms["random-same-category"]] == [
        (i, 1, 0) for i in typed
    ]
    assert 0 < result.scores["random-same-hospital"].n == len(local) < result.scores.n == 25
    for row, found in zip(
        arms["oracle"], result.scores.case_scores["oracle"][primary], strict=True
    ):
        texts = [" ".join(case.report.split()[:100]) for case in offered[row.id].values()]
        assert found == pytest.approx(
            max(brute_force(primary, text, row.reference) for text in texts), abs=1e-9
        )


def brute_force(metric, prediction, reference):
    from rouge_score.rouge_scorer import RougeScorer

    words = reference.split()[:100]
    if metric == "rouge_l":
        return RougeScorer(["rougeL"]).score(" ".join(words), prediction)["rougeL"].fmeasure
    return sentence_bleu([words], prediction.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--folds", 4, "--exclude", "hospital"], "there are 3 hospitals"),
        (["--folds", 13], "there are 12 patients"),
        (["--folds", 1], "folds is '1'"),
        (["--folds", 2, "--splits", "70,10,20"], "makes its own splits"),
        (["--pool-size", 2, "--k", 3], "--pool-size 2 is under k = 3"),
        (["--pool-size", 50], "The pool has 12 cases"),
        (["--fields", "Report"], "is the report"),
        (["--fields", "copy"], "holds the report of 's0'"),
        (["--fields", "history"], "no column 'history'"),
        (["--order", "reversed"], "nearest-last"),
        (["--temperature", -1], "temperature"),
        (["--repeats", 0], "repeats"),
        (["--primary", "accuracy"], "no metric 'accuracy'"),
        (["--pool", "nowhere"], "holds no finished index"),
    ],
)
def test_nonsense_is_refused_before_a_model_is_looked_for(options, message, cli, tmp_path):
    write_cohort(tmp_path, [row | {"copy": f"Final: {row['report'][:-3]}"} for row in rows_of()])
    done = cli(
        "run", *arguments(tmp_path), "--model", "no_such:model", *options, "--out", tmp_path / "run"
    )

    assert (done.status, message in done.err) == (2, True), done.err
    assert not (tmp_path / "run").exists()


def test_a_swap_needs_a_model_that_sees_and_the_requests_are_announced(cli, tmp_path):
    write_cohort(tmp_path)
    words = [
        "run",
        *arguments(tmp_path),
        "--model",
        "tests.cohorts:Echo",
        "--out",
        tmp_path / "run",
    ]

    assert "needs a model that sees the slide" in cli(*words, "--control", "swapped-slide").err
    said = cli(*words, "--k", "0,2", "--select", "nearest,random", "--repeats", 2).err
    answers = sum(part.read_text().count("\n") for part in (tmp_path / "run" / "answers").iterdir())
    assert f"3 model arms on 12 queries: {answers} requests to make." in said
    assert "Progress counts the 48 predictions" in said  # The random arm has two repeats.


def test_a_checkpoint_must_not_have_trained_on_a_fold(tmp_path):
    data = write_cohort(tmp_path, cases=20, splits=["train"] * 3 + ["val", "test"])
    trained = icl_eval.train("max-pool", data, label="category", epochs=1, out=tmp_path / "net")

    with pytest.raises(InputError, match="was trained on 12 query patients"):
        icl_eval.evaluate(data, model=trained.folder, folds=2)
    assert icl_eval.evaluate(data, model=trained.folder, folds=2, unseen_only=True).scores.n == 8
