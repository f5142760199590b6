"""Our metrics against the programs that define them."""

import random

import numpy as np
import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.meteor_score import meteor_score
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer

from icl_eval.metrics.api import score
from icl_eval.metrics.results.audit import copied_share
from icl_eval.metrics.text import best_bleu, tokens
from icl_eval.metrics.text.mutual_bleu import mean_agreement
from icl_eval.metrics.text.wordnet.synonyms import synonyms

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:nltk")
OVERLAP = ["bleu", "meteor", "rouge_l"]
# Few words, so that they repeat, with shared stems, synonyms, irregular forms and odd characters.
WORDS = (
    "tumor tumour Tumors neoplasm big large larger great margin border edges edge are is was be "
    "men man mice mouse free clear freed node nodes nodal 2.5 cm. (pT1a) µm İ K ||| the a 癌 -"
)
SEPARATORS = [" "] * 12 + ["  ", "\n", "\t", "\xa0"]


def random_texts(seed, number, *, least=0):
    rng = random.Random(seed)
    for _ in range(number):
        words = rng.sample(WORDS.split(), rng.choice([2, 6, 30]))
        length = max(least, rng.choice([0, 1, 3, 4, 9, 30, 120]))
        yield "".join(rng.choice(words) + rng.choice(SEPARATORS) for _ in range(length))


def test_real_pairs_match_the_recorded_scores(expected_pairs):
    predictions = [pair["prediction"] for pair in expected_pairs]
    references = [pair["reference"] for pair in expected_pairs]

    found = score(predictions, references, metrics=OVERLAP).details.per_case()

    assert len(found) == 153
    for key in expected_pairs[0]["expected"]:
        wanted = [pair["expected"][key] for pair in expected_pairs]
        np.testing.assert_allclose(found[key], wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "cut"), [({}, 100), ({"protocol": "full"}, None), ({"length": 7}, 7)]
)
def test_random_pairs_match_nltk_and_rouge_score(nltk_wordnet, monkeypatch, options, cut):
    monkeypatch.setattr(tokens, "BATCH_TOKENS", 150)  # Some pairs then outgrow a batch.
    predictions, references = list(random_texts(1, 300)), list(random_texts(2, 300, least=1))

    found = score(predictions, references, metrics=OVERLAP, **options).details.per_case()

    rouge = RougeScorer(["rougeL"])
    wanted = []
    for prediction, reference in zip(predictions, references, strict=True):
        ours, theirs = prediction.split()[:cut], reference.split()[:cut]
        bleu = sentence_bleu([theirs], ours, [(1 / n,) * n for n in (1, 2, 3, 4)])
        rouge_l = rouge.score(" ".join(theirs), " ".join(ours))["rougeL"].fmeasure
        wanted.append([*bleu, meteor_score([theirs], ours), rouge_l])
    np.testing.assert_allclose(found.iloc[:, 2:], wanted, rtol=0, atol=1e-9)


def test_random_pairs_match_pycocoevalcap():
    predictions, references = list(random_texts(3, 150)), list(random_texts(4, 150, least=1))
    ours, theirs = ({i: [text] for i, text in enumerate(t)} for t in (predictions, references))

    found = score(predictions, references, protocol="coco", metrics=["bleu", "rouge_l"])

    bleu, _ = Bleu(4).compute_score(theirs, ours, verbose=0)
    assert [found[f"bleu{n}"].value for n in (1, 2, 3, 4)] == pytest.approx(bleu, abs=1e-9)
    _, rouge = Rouge().compute_score(theirs, ours)
    rouge[[not text for text in predictions]] = 0  # COCO lets an empty text match an empty token.
    np.testing.assert_allclose(found.details.per_case()["rouge_l"], rouge, atol=1e-12)


def test_shipped_synonyms_match_wordnet(nltk_wordnet):
    rng = random.Random(0)
    lemmas = rng.sample(sorted(nltk_wordnet.words()), 2000)
    words = [lemma + end for lemma in lemmas for end in ("", "s", "es", "ed", "ing", "er", "est")]
    for part in ("noun", "verb", "adj", "adv"):
        with nltk_wordnet.open(f"{part}.exc") as file:
            words += [line.split()[0] for line in file]

    for word in words:
        names = {name for synset in nltk_wordnet.synsets(word) for name in synset.lemma_names()}
        assert synonyms(word) == {n for n in names if "_" not in n and n == n.lower()}, word


@pytest.mark.parametrize("words", [None, 10])
def test_agreement_matches_nltk_smoothed_bleu(words):
    texts = list(random_texts(5, 25))
    texts.append(texts[3])
    cut = [text.split()[:words] for text in texts]
    smooth = SmoothingFunction().method1

    wanted = [
        np.mean(
            [sentence_bleu([b], a, smoothing_function=smooth) for b in cut[:i] + cut[i + 1 :]],
        )
        for i, a in enumerate(cut)
    ]

    found = mean_agreement(texts, words=words)
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    assert found[3] == found[-1]
    assert mean_agreement(texts[:1], words=words).tolist() == [0]


def test_copied_share_counts_four_grams_within_each_example():
    assert copied_share("a b c d e f", ["x a b c d", "", "c d e f"]) == pytest.approx(2 / 3)
    assert copied_share("a b c d", ["a b", "c d"]) == 0
    assert copied_share("a b c", ["a b c"]) is None
    assert copied_share("a b c d", []) is None


def test_the_best_texts_by_bleu_are_nltks_in_whatever_blocks_they_are_read(monkeypatch):
    monkeypatch.setattr(best_bleu, "TEXTS_AT_ONCE", 7)
    texts, references = list(random_texts(1, 30)), list(random_texts(2, 8, least=9))
    allowed = np.arange(30) > 0
    found = best_bleu.best_by_bleu(texts, references, allowed=lambda _: allowed, depth=3)

    for reference, places in zip(references, found, strict=True):
        scores = np.array([sentence_bleu([reference.split()], text.split()) for text in texts])
        np.testing.assert_allclose(scores[places], np.sort(scores[1:])[:-4:-1], atol=1e-9)
