"""Looks words up in the table that scripts/derive_wordnet.py writes.

A line is a key, a tab, and words. The key 'n:WORD' gives the synonyms of a noun, and 'n>WORD' the
base forms of an irregular one; likewise v, a and r for verbs, adjectives and adverbs.
"""

import gzip
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("synonyms.tsv.gz")

# WordNet's rules of detachment: an ending, and what replaces it in the base form.
_ENDINGS = {
    "n": "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y",
    "v": "s> ies>y es>e es> ed>e ed> ing>e ing>",
    "a": "er> est> er>e est>e",
    "r": "",
}
_RULES = {part: [rule.split(">") for rule in rules.split()] for part, rules in _ENDINGS.items()}


def synonyms(word: str) -> set[str]:
    """The lower-case, one-word lemmas of all that `wordnet.synsets(word)` finds in NLTK."""
    table = _table()
    found: set[str] = set()
    for part, rules in _RULES.items():
        bases = table.get(f"{part}>{word}", "").split() or [
            word.removesuffix(old) + new for old, new in rules if word.endswith(old)
        ]
        for form in (word, *bases):
            found.update(table.get(f"{part}:{form}", "").split())
    return found


@cache
def _table() -> dict[str, str]:
    cells = gzip.decompress(TABLE.read_bytes()).decode().replace("\n", "\t").split("\t")
    return dict(zip(cells[::2], cells[1::2], strict=True))
