"""The metrics' keys, their titles, and the names by which users ask for them."""

from collections.abc import Sequence

from icl_eval.support.errors import InputError

FAMILIES = {
    "bleu": ("bleu1", "bleu2", "bleu3", "bleu4"),
    "meteor": ("meteor",),
    "rouge_l": ("rouge_l",),
    "fact_ent": ("fact_ent", "fact_ent_precision", "fact_ent_f1"),
    "clinical": ("clinical",),
}
TITLES = {
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "fact_ent": "fact_ENT",
    "fact_ent_precision": "ENT prec.",
    "fact_ent_f1": "ENT F1",
    "clinical": "clinical",
}


def metric_keys(names: Sequence[str] | None) -> tuple[str, ...]:
    """The keys that `names` ask for, in the usual order; all of them for no name."""
    known = {_plain(key): (key,) for key in TITLES} | {
        _plain(family): keys for family, keys in FAMILIES.items()
    }
    for name in names or ():
        if _plain(name) not in known:
            raise InputError(f"There is no metric '{name}'. Choose from: {', '.join(FAMILIES)}.")
    chosen = {key for name in names or FAMILIES for key in known[_plain(name)]}
    return tuple(key for key in TITLES if key in chosen)


def _plain(name: str) -> str:
    """'ROUGE-L', 'rougeL' and 'rouge_l' are one name."""
    return "".join(filter(str.isalnum, name.lower()))
