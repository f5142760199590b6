"""Porter's stemmer (1980) with NLTK's extensions.

Importing nltk for its stemmer would cost as much as scoring thousands of pairs. The tests hold
this one equal to it.
"""

from functools import lru_cache

_IRREGULAR = {
    **{word: word for word in ("sky", "news", "howe", "proceed", "exceed", "succeed")},
    **{word + end: word for word in ("inning", "outing", "canning") for end in ("", "s")},
    **{"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"},
}


class _Step:
    """Rules written 'ending>replacement'. Only the longest ending that fits is tried."""

    def __init__(self, rules: str, *, least_measure: int) -> None:
        self._rules = {old: new for old, _, new in (rule.partition(">") for rule in rules.split())}
        self._endings = tuple(sorted(self._rules, key=len, reverse=True))
        self._least_measure = least_measure

    def __call__(self, word: str) -> str:
        if not word.endswith(self._endings):
            return word
        ending = next(filter(word.endswith, self._endings))
        base, new = word.removesuffix(ending), self._rules[ending]
        # These endings carry a letter of the base, which counts towards its measure.
        measured = base + ending[0] if ending in ("logi", "sion", "tion") else base
        return base + new if _measure(measured) >= self._least_measure else word


_PLURALS = _Step("sses>ss ies>i ss>ss s", least_measure=0)
_DOUBLE_SUFFIXES = _Step(
    "ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous "
    "ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al "
    "iviti>ive biliti>ble fulli>ful logi>log",
    least_measure=1,
)
_ADVERBS = _Step("alli>al", least_measure=1)
_DERIVATIONS = _Step("icate>ic ative alize>al iciti>ic ical>ic ful ness", least_measure=1)
_SUFFIXES = _Step(
    "al ance ence er ic able ible ant ement ment ent sion>s tion>t ou ism ate iti ous ive ize",
    least_measure=2,
)


@lru_cache(maxsize=2**18)
def stem(word: str) -> str:
    """Of a word in lower case."""
    if word in _IRREGULAR or len(word) <= 2:
        return _IRREGULAR.get(word, word)
    word = word[:-1] if len(word) == 4 and word.endswith("ies") else _PLURALS(word)
    word = _strip_participle(word)
    if word.endswith("y") and len(word) > 2 and _shape(word[:-1]).endswith("c"):
        word = word[:-1] + "i"
    word = _SUFFIXES(_DERIVATIONS(_DOUBLE_SUFFIXES(_ADVERBS(word))))
    if word.endswith("e") and _measure(word[:-1]) > 0 and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word[:-1]) > 1 else word


def _strip_participle(word: str) -> str:
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) > 0 else word
    base = word[:-2] if word.endswith("ed") else word.removesuffix("ing")
    if base == word or "v" not in _shape(base):
        return word
    if base.endswith(("at", "bl", "iz")):
        return base + "e"
    if base[-2:] == 2 * base[-1] and _shape(base).endswith("c"):
        return base if base[-1] in "lsz" else base[:-1]
    if base.endswith("*d"):  # NLTK takes its name for a doubled consonant literally too.
        return base[:-2] + "d"
    return base + "e" if _is_short(base) else base


def _shape(word: str) -> str:
    """'v' for each vowel and 'c' for each consonant; y is a vowel after a consonant."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _measure(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """One syllable that ends as 'hop' does, and so keeps a silent e."""
    shape = _shape(word)
    return shape == "vc" or (
        shape.count("vc") == 1 and shape.endswith("cvc") and word[-1] not in "wxy"
    )
