import json

import pytest

from icl_eval import compute_metrics, score, score_file
from icl_eval.metrics.protocols import PROTOCOLS
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.text import meteor_jar
from icl_eval.metrics.text.cleaning import histgen_tokens, pathtext_tokens
from icl_eval.support.errors import InputError

OVERLAP = ["bleu", "meteor", "rouge_l"]
REPORT = "Breast, excision: invasive ductal carcinoma, grade 2. Margins are negative."


def test_cleaning_matches_the_published_cleaners(real_data):
    lines = (real_data / "expected" / "cleaning.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        assert histgen_tokens(case["raw"]) == case["histgen"]
        assert pathtext_tokens(case["raw"]) == case["pathtext"]


@pytest.mark.parametrize("run", [f"run-{number}.csv" for number in range(1, 6)])
def test_coco_gives_the_printed_scores_of_published_runs(real_data, run):
    folder = real_data / "published-runs"
    printed = json.loads((folder / "printed-scores.json").read_text())[run]

    found = score_file(folder / run, protocol="coco", metrics=OVERLAP).arms[0].metrics

    wanted = {name.lower().replace("bleu_", "bleu"): value for name, value in printed.items()}
    assert {key: found[key].value for key in found} == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    "setting", ["histgen", "histgen+vocabulary", "pathtext", "pathtext+vocabulary"]
)
def test_published_protocols_match_their_programs(real_data, expected_pairs, setting):
    wanted = json.loads((real_data / "expected" / "published-protocols.json").read_text())[setting]
    protocol, _, with_vocabulary = setting.partition("+")

    found = score(
        [pair["prediction"] for pair in expected_pairs[:95]],
        [pair["reference"] for pair in expected_pairs[:95]],
        protocol=protocol,
        metrics=OVERLAP,
        vocabulary=real_data / "histgen" / "annotation.json" if with_vocabulary else None,
    )

    assert {key: found[key].value for key in found} == pytest.approx(wanted, abs=1e-6)
    assert ("vocab:none" in found.signature) == (not with_vocabulary)
    assert any("--vocabulary" in note for note in found.notes) == (not with_vocabulary)


def test_separators_in_text_do_not_reach_the_meteor_jar():
    plain = ["margin clear no tumor", "nodes are free", "grade 2"]
    awkward = ["margin\nclear ||| no tumor", "||| nodes\r\nare free |||", "grade\u20282"]

    def per_case(predictions, references):
        found = score(predictions, references, protocol="coco", metrics=["meteor"])
        return found.details.per_case()["meteor"].tolist()

    assert per_case(awkward, plain) == per_case(plain, awkward) == pytest.approx([1, 1, 1])
    assert 0 < per_case(["nodes | are || free"], ["nodes | are free|"])[0] < 1


def test_without_the_extra_meteor_is_absent_and_never_replaced(monkeypatch):
    monkeypatch.setattr(meteor_jar, "is_installed", lambda: False)

    found = score([REPORT], [REPORT], protocol="coco", metrics=OVERLAP)

    assert "meteor" not in found and "meteor" not in found.signature
    assert any('install ".[meteor]"' in note for note in found.notes)
    with pytest.raises(InputError, match=r'install "\.\[meteor\]"'):
        Scorer(protocol="coco", metrics=["meteor"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_empty_predictions_score_zero_and_are_counted(protocol):
    found = score(["", " \n"], [REPORT, "No tumor.  Seen."], protocol=protocol)

    assert len(found) == 10
    assert {estimate.value for estimate in found.values()} == {0}
    assert found.details.arms[0].audit.empty == 2
    assert any("Empty predictions score 0: 2" in note for note in found.notes)


def test_entities_read_the_cut_and_clinical_reads_the_whole_text():
    late = "word " * 100 + REPORT

    cut, whole = score([late], [REPORT]), score([late], [REPORT], protocol="full")

    assert (cut["fact_ent"].value, whole["fact_ent"].value) == (0, 1)
    assert cut["clinical"].value == whole["clinical"].value > 0.5


def test_fact_ent_is_recall_with_precision_and_f1_beside_it():
    found = score(["Invasive ductal carcinoma."], [REPORT], metrics=["fact_ent"])

    recall = found["fact_ent"].value
    assert 0 < recall < found["fact_ent_precision"].value == 1
    assert found["fact_ent_f1"].value == pytest.approx(2 * recall / (1 + recall))


def test_compute_metrics_gives_the_four_numbers_of_the_card(caplog):
    wanted = {"BLEU-4": 1, "METEOR": 1 - 0.5 / 10**3, "ROUGE-L": 1, "fact_ENT": 1}
    assert compute_metrics(REPORT, REPORT) == pytest.approx(wanted)
    assert not caplog.text


def test_a_sweep_equals_each_length_alone(arm):
    texts = [row.prediction for row in arm("a")], [row.reference for row in arm("a")]

    sweep = score(*texts, metrics=OVERLAP, length=[8, 4, 12]).details

    assert [step.length for step in sweep.lengths] == [8, 4, 12]
    for step in sweep.lengths:
        alone = score(*texts, metrics=OVERLAP, length=step.length)
        assert step.signature == alone.signature
        assert step.arms["predictions"]["meteor"].value == alone["meteor"].value
    assert sweep.signature == sweep.lengths[0].signature
    assert sweep.table()["bleu4_at4"][0] == 1


def test_every_setting_shows_in_the_signature():
    settings = [{"protocol": name} for name in PROTOCOLS]
    settings += [{"length": 200}, {"seed": 1}, {"metrics": ["bleu"]}]
    assert len({Scorer(**options).signature for options in settings}) == len(settings)


def test_is_cut_counts_the_protocols_own_tokens():
    report = "word " * 99
    assert not Scorer(metrics=["bleu"]).is_cut(report + "more")
    assert Scorer(metrics=["bleu"]).is_cut(report + "two more")
    assert Scorer(protocol="histgen", metrics=["bleu"]).is_cut(report)  # Cleaning adds a '.'.
    assert not Scorer(protocol="full", metrics=["bleu"]).is_cut(report * 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "first10"}, "first100, full"),
        ({"metrics": ["spice"]}, "no metric 'spice'"),
        ({"length": 0}, "not a length"),
        ({"length": ["100", "many"]}, "'many' is not a length"),
        ({"length": range(1, 100)}, "at most"),
        ({"vocabulary": "reports.csv"}, "histgen or pathtext"),
        ({"protocol": "histgen", "vocabulary": "absent.csv"}, "absent.csv"),
        ({"metrics": ["bleu"], "ner": "model"}, "fact_ent"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        Scorer(**options)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (["a"], ["a", "b"], "1 predictions but 2 references"),
        ("a", "b", "list of strings"),
        (["a", None], ["a", "b"], r"predictions\[1\]"),
        (["a"], [" "], "reference is empty"),
        ([], [], "no predictions"),
    ],
)
def test_bad_lists_are_refused(predictions, references, message):
    with pytest.raises(InputError, match=message):
        score(predictions, references, metrics=["bleu"])


def test_non_latin_text_is_reported(caplog):
    texts = ["浸润性导管癌 2级", "5 µm, Sjögren type", "Инвазивная карцинома, pT1"]
    score(texts, texts, metrics=["rouge_l"])
    assert "non-Latin script, in 2 cases: item 0, item 2" in caplog.text


def test_cleaned_input_is_noticed():
    cleaned = " ".join(histgen_tokens(REPORT))

    def noticed(prediction, reference, protocol):
        notes = score([prediction], [reference], protocol=protocol, metrics=["bleu"]).notes
        return any("Already cleaned" in note for note in notes)

    assert noticed(cleaned, cleaned, "histgen")
    assert noticed(cleaned, REPORT, "first100")
    assert not noticed(cleaned, cleaned, "coco")
    assert not noticed(REPORT, REPORT, "histgen")
