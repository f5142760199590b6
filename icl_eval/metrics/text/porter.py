"""Porter's stemmer (1980) with NLTK's amendments, on which NLTK's METEOR rests.

Importing nltk for it would load scipy.stats and scikit-learn, which takes as long as scoring
thousands of reports.
"""

import re
from collections.abc import Mapping

_IRREGULAR = {
    **{"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"},
    **{f"{word}s": word for word in ("inning", "outing", "canning")},
    **{word: word for word in ("inning", "outing", "canning", "sky", "news", "howe")},
    **{word: word for word in ("proceed", "exceed", "succeed")},
}


class _Step:
    """Replaces the longest of its endings that a word has, after `syllables` or more."""

    def __init__(self, rules: str, syllables: int) -> None:
        self._new: Mapping[str, str] = dict(rule.split(">") for rule in rules.split())
        self._endings = tuple(sorted(self._new, key=len, reverse=True))
        self._syllables = syllables

    def __call__(self, word: str) -> str:
        if not word.endswith(self._endings):
            return word
        ending = next(filter(word.endswith, self._endings))
        start = word.removesuffix(ending)
        return start + self._new[ending] if _syllables(start) >= self._syllables else word


_plural = _Step("sses>ss ies>i ss>ss s>", 0)
_adverb = _Step("alli>al", 1)
_double_suffix = _Step(
    "ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous "
    "ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al "
    "iviti>ive biliti>ble fulli>ful",
    1,
)
_derived = _Step("icate>ic ative> alize>al iciti>ic ical>ic ful> ness>", 1)
_suffix = _Step(
    "al> ance> ence> er> ic> able> ible> ant> ement> ment> ent> ou> ism> ate> iti> ous> ive> ize>",
    2,
)


def stem(word: str) -> str:
    """Of a word in lower case."""
    if word in _IRREGULAR or len(word) <= 2:
        return _IRREGULAR.get(word, word)
    word = word[:-1] if re.fullmatch(r".ie[sd]", word) else _uninflected(_plural(word))
    if word.endswith("y") and len(word) > 2 and _sounds(word)[-2] == "c":
        word = f"{word[:-1]}i"
    if word.endswith("logi") and _syllables(word[:-3]):
        word = word[:-1]
    word = _derived(_double_suffix(_adverb(word)))
    is_noun = word.endswith(("sion", "tion")) and _syllables(word[:-3]) > 1
    word = word[:-3] if is_noun else _suffix(word)
    if word.endswith("e") and _syllables(word[:-1]) > _ends_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _syllables(word) > 1 else word


def _uninflected(word: str) -> str:
    """Without -ed or -ing."""
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _syllables(word[:-3]) else word
    start = word.removesuffix("ing" if word.endswith("ing") else "ed")
    if start == word or "v" not in _sounds(start):
        return word
    if start[-2:] == 2 * start[-1] and _sounds(start)[-1] == "c":
        return start if start[-1] in "lsz" else start[:-1]
    lost_e = start.endswith(("at", "bl", "iz")) or (_syllables(start) == 1 and _ends_short(start))
    return f"{start}e" if lost_e else start


def _sounds(word: str) -> str:
    """'v' for each vowel and 'c' for anything else. After a consonant, y is a vowel."""
    sounds = ""
    for letter in word:
        sounds += "v" if letter in "aeiou" or (letter == "y" and sounds[-1:] == "c") else "c"
    return sounds


def _syllables(word: str) -> int:
    """Porter's measure: how often a consonant follows a vowel."""
    return _sounds(word).count("vc")


def _ends_short(word: str) -> bool:
    """As 'hop' and 'us' do, which keep the e of 'hope' and 'use'."""
    sounds = _sounds(word)
    return sounds == "vc" or (sounds.endswith("cvc") and word[-1] not in "wxy")
