import json
import shutil

import bert_score
import pytest
import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

import icl_eval
from tests.cohorts import write_csv

KEYS = ("bertscore_precision", "bertscore_recall", "bertscore")
REFERENCES = ["Ductal carcinoma.", "Benign skin, 3 mm.", "Ductal carcinoma.", "Node: free. " * 9]
PREDICTIONS = ["Lobular carcinoma", " skin [SEP] naevus\n", "Ductal carcinoma.", "Free node."]
SIZE = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
}
WINDOW = 48


def save_encoder(folder, family="Bert", **tokenizer_options):
    if family == "Bert":
        letters = sorted(set("".join(REFERENCES + PREDICTIONS).lower()) - set(" \n"))
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
        tokens += [f"##{letter}" for letter in letters]
    else:
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
        tokenizer_options["merges"] = []
    vocabulary = {token: place for place, token in enumerate(tokens)}
    options = {"model_max_length": WINDOW} | tokenizer_options
    getattr(tf, f"{family}Tokenizer")(vocab=vocabulary, **options).save_pretrained(folder)
    config = getattr(tf, f"{family}Config")(
        vocab_size=len(tokens), max_position_embeddings=WINDOW + 2, initializer_range=0.3, **SIZE
    )
    torch.manual_seed(0)
    tf.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("bert"))


def ours(folder, predictions=PREDICTIONS, **options):
    return icl_eval.score(
        predictions, REFERENCES, metrics="bertscore", bertscore_model=folder, **options
    )


def assert_equals_the_package(scores, folder, layer, monkeypatch):
    monkeypatch.chdir(folder)  # The package takes any path with 't5' in it for a T5.
    expected = bert_score.score(PREDICTIONS, REFERENCES, model_type=".", num_layers=layer)
    for key, values in zip(KEYS, expected, strict=True):
        assert scores.details.per_case()[key].tolist() == pytest.approx(values.tolist(), abs=1e-5)


@pytest.mark.parametrize("layer", [2, None])
def test_equals_the_bert_score_package(bert, layer, monkeypatch):
    scores = ours(bert, bertscore_layer=layer)

    assert_equals_the_package(scores, bert, layer or 3, monkeypatch)
    assert f"layer{layer or 3}" in scores.signature
    assert any("reads 48 tokens" in note and "1 of 4" in note for note in scores.notes)


def test_robertas_first_word_follows_a_space_and_its_positions_set_the_window(
    tmp_path, monkeypatch
):
    """The package asks for that space in a way that transformers 5 ignores, so its copy has it."""
    plain = save_encoder(tmp_path / "plain", "Roberta", model_max_length=None)
    spaced = save_encoder(tmp_path / "spaced", "Roberta", add_prefix_space=True)

    assert_equals_the_package(ours(plain), spaced, 3, monkeypatch)


def test_an_empty_prediction_scores_0_and_the_protocols_cut_applies(bert):
    scores = ours(bert, ["", " \n", "Ductal carcinoma. And more", "Node: free."], length=2)

    assert scores.details.per_case()["bertscore"].tolist() == pytest.approx([0, 0, 1, 1], abs=1e-5)


def test_scoring_again_loads_no_weights(bert, cli, tmp_path, monkeypatch):
    rows = zip("abcd", PREDICTIONS, REFERENCES, strict=True)
    write_csv(tmp_path / "p.csv", [{"id": i, "prediction": p, "reference": r} for i, p, r in rows])
    words = ("score", tmp_path / "p.csv", "--metrics", "bertscore", "--bertscore-model", bert)
    first = cli(*words, "--json")
    monkeypatch.setattr(tf.AutoModel, "from_pretrained", None)

    assert cli(*words, "--json").out == first.out
    assert 0 < json.loads(first.out)["arms"][0]["metrics"]["bertscore"]["value"] < 1


def test_refuses_a_layer_or_weights_that_are_not_there(bert, tmp_path):
    with pytest.raises(icl_eval.InputError, match="--bertscore-layer 1 to 3"):
        ours(bert, bertscore_layer=4)
    deeper = shutil.copytree(bert, tmp_path / "deeper")
    tf.AutoConfig.from_pretrained(bert, num_hidden_layers=4).save_pretrained(deeper)
    with pytest.raises(icl_eval.InputError, match="has no weights for"):
        ours(deeper)
