"""Derive the WordNet table that METEOR ships with.

python -m nltk.downloader wordnet    # or set NLTK_DATA to a folder that has WordNet 3.0
python scripts/derive_wordnet.py
"""

import gzip
from collections import defaultdict

from nltk.corpus import wordnet

from icl_eval.metrics.text.wordnet.synonyms import TABLE

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}


def derive() -> str:
    table = defaultdict(set)
    for part, name in PARTS_OF_SPEECH.items():
        for synset in wordnet.all_synsets(part):
            lemmas = synset.lemma_names()
            # METEOR skips phrases, and compares lemmas as they are with lower-cased stems.
            usable = {lemma for lemma in lemmas if "_" not in lemma and lemma == lemma.lower()}
            for lemma in lemmas:
                table[f"{part}:{lemma.lower()}"] |= usable
        with wordnet.open(f"{name}.exc") as exceptions:
            for form, *bases in map(str.split, exceptions):
                table[f"{part}>{form}"] = set(bases)  # As in NLTK, a later line wins.
    return "\n".join(
        f"{key}\t{' '.join(sorted(words))}" for key, words in sorted(table.items()) if words
    )


if __name__ == "__main__":
    if wordnet.get_version() != "3.0":
        raise SystemExit(f"WordNet 3.0 is needed, and NLTK found {wordnet.get_version()}.")
    TABLE.write_bytes(gzip.compress(derive().encode(), mtime=0))
    TABLE.with_name("LICENSE").write_text(wordnet.license(), encoding="utf-8")
