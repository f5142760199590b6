"""The text cleaning of HistGen and PathText, quirks included, since their tables depend on it."""

_HISTGEN_DELETES = str.maketrans("", "", "\"/\\'.,?;*!%^&_+():<=>@[]{}")
_PATHTEXT_DELETES = str.maketrans("", "", "\"\\'#,?;*!^&_+():<=>@[]{}")
# ' 14.' has no closing space in the published cleaner, so '14.5 cm' becomes '5 cm'.
_PATHTEXT_NUMBERING = (
    " 10. ",
    " 11. ",
    " 12. ",
    " 13. ",
    " 14.",
    *(f" {n}. " for n in "123456789"),
)


def histgen_tokens(text: str) -> list[str]:
    text = text.replace("\n", " ")
    for doubled, passes in (("__", 7), ("  ", 6), ("..", 8)):
        text = _halve(text, doubled, passes)
    text = text.replace("1. ", "")
    for numbering in (". {}. ", " {}. "):
        for number in range(2, 6):
            text = text.replace(numbering.format(number), ". ")
    sentences = text.strip().lower().split(". ")
    return " ".join(f"{sentence.translate(_HISTGEN_DELETES)} ." for sentence in sentences).split()


def pathtext_tokens(text: str) -> list[str]:
    text = _halve(text.replace("\n", " "), "  ", 3)
    for numbering in _PATHTEXT_NUMBERING:
        text = text.replace(numbering, " ")
    sentences = f"{text.strip().lower()} ".split(". ")
    return " . ".join(sentence.translate(_PATHTEXT_DELETES) for sentence in sentences).split()


def looks_cleaned(text: str) -> bool:
    """Both cleaners leave lower case, no commas, and full stops that stand alone."""
    return "," not in text and (" . " in text or text.endswith(" .")) and text.islower()


def _halve(text: str, doubled: str, passes: int) -> str:
    for _ in range(passes):
        text = text.replace(doubled, doubled[0])
    return text
