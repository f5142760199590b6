"""Finds the rating in a judge's reply. Reports are full of other numbers, so it never guesses."""

import re

_RATING = r"(-?\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*(\d+))?"
# Not the start of a range, a sum, a percentage or a number with a decimal comma.
_WHOLE = r"(?![\w%/]|[.,]\d| *(?:[-\u2013+%/]|to|or|out of) *\d)"
_LABEL = r"(?:(?:final|overall) )?(?:rating|score)"
# The clearest form that a reply has is the one that counts.
_FORMS = (
    rf"(?:^|[{{,](?= *\"))[ \"]*{_LABEL}[ \"]*[:=]?[\s\"]*{_RATING}{_WHOLE}",  # Or a JSON key.
    rf"\brating(?: *[:=]| is| of)\s*{_RATING}{_WHOLE}",  # Not 'score', which Gleason has too.
    rf"\A\s*{_RATING}\.? *$",
)


def read_rating(reply: str, lowest: float, highest: float) -> float | None:
    """None if it gives no rating, two that differ, or one that is off the scale."""
    plain = re.sub(r"[*_#`\[\]\r]", "", reply)
    for form in _FORMS:
        if found := re.findall(form, plain, flags=re.IGNORECASE | re.MULTILINE):
            (rating, out_of), *others = {(float(a), float(b or highest)) for a, b in found}
            is_clear = not others and out_of == highest and lowest <= rating <= highest
            return rating if is_clear else None
    return None
