"""What a reader must know before trusting a table of scores."""

from collections.abc import Iterator, Sequence

from icl_eval.metrics.results.audit import Audit
from icl_eval.metrics.results.cases import CommonCases
from icl_eval.metrics.results.comparisons import Pairing
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.text.cleaning import looks_cleaned
from icl_eval.metrics.text.meteor_jar import HOW_TO_INSTALL
from icl_eval.support.errors import count, some

LEAK_WARNING = "--exclude self: examples may come from the query's own patient"
ONE_PATIENT = "One patient gives no interval and no p-value."
ENOUGH_PATIENTS = 30


def write_notes(
    common: CommonCases, audits: Sequence[Audit], pairings: Sequence[Pairing], scorer: Scorer
) -> tuple[str, ...]:
    return (
        *_on_design(common, pairings),
        *_on_outputs(common, audits, scorer),
        *_on_text(common, scorer),
        *_on_settings(scorer),
    )


def _on_design(common: CommonCases, pairings: Sequence[Pairing]) -> Iterator[str]:
    arms, size = common.arms, len(common.cases)
    if any(arm.exclude == "self" for arm in arms):
        yield f"{LEAK_WARNING}, which inflates the scores."
    if any(arm.finished > size for arm in arms):
        by_size = sorted(arms, key=lambda arm: arm.finished)
        yield (
            f"Scored on the {count(size, 'case')} that every arm finished "
            f"({some(f'{arm.name} has {arm.finished}' for arm in by_size)}). "
            f"Left out: {some(common.left_out)}."
        )
    patients = len({case.patient for case in common.cases})
    if patients == 1:
        yield ONE_PATIENT
    elif patients < ENOUGH_PATIENTS:
        yield f"With only {patients} patients, intervals and p-values are rough."
    if blind := [arm.name for arm in arms if arm.has_no_input]:
        yield f"No input (visual mode none at k = 0, so no slide and no example): {some(blind)}."
    controlled = {pairing.arm for pairing in pairings if pairing.kind == "random"}
    retrieving = [arm.name for arm in arms if arm.k and arm.selector != "random"]
    uncontrolled = [name for name in retrieving if name not in controlled]
    if uncontrolled and not any(pairing.kind == "requested" for pairing in pairings):
        which = f" of {some(uncontrolled)}" if controlled else ""
        yield (
            f"Gains{which} cannot be credited to retrieval without random examples at the same k: "
            "add --select random."
        )


def _on_outputs(common: CommonCases, audits: Sequence[Audit], scorer: Scorer) -> Iterator[str]:
    def tally(field: str) -> str:
        counts = zip(common.arms, (getattr(audit, field) for audit in audits), strict=True)
        return some(f"{number} in {arm.name}" for arm, number in counts if number)

    if empty := tally("empty"):
        yield f"Empty predictions score 0: {empty}."
    if refusals := tally("refusals"):
        yield f"Refusals are scored as written: {refusals}."
    if capped := tally("capped_early"):
        place = f"the cut at {scorer.words} tokens" if scorer.words else "their end"
        yield (
            f"Outputs hit the token cap before {place}: {capped}. "
            "The model-free arms have no cap; raise --max-new-tokens, with another --out, "
            "or a trained generator's own max_tokens."
        )
    if "clinical" in scorer.keys and any(audit.capped != audit.capped_early for audit in audits):
        yield (
            "clinical reads whole texts, so an output that hit the token cap even after the cut "
            f"may have lost its diagnosis: {tally('capped')}. The model-free arms have no cap."
        )


def _on_text(common: CommonCases, scorer: Scorer) -> Iterator[str]:
    columns = {"the references": [case.reference for case in common.cases]}
    for arm, rows in zip(common.arms, common.rows, strict=True):
        columns[f"the predictions of {arm.name}"] = [row.prediction for row in rows]

    foreign = {text for text in set().union(*columns.values()) if _is_non_latin(text)}
    ids = {
        case.id: None
        for texts in columns.values()
        for case, text in zip(common.cases, texts, strict=True)
        if text in foreign
    }
    if ids:
        yield (
            f"Text in a non-Latin script, in {count(len(ids), 'case')}: {some(ids)}. The metrics "
            "are made for English and rouge-score's tokenizer drops such text, so those scores "
            "say nothing about its quality."
        )

    cleaned = [
        name for name, texts in columns.items() if 2 * sum(map(looks_cleaned, texts)) > len(texts)
    ]
    if cleaned and scorer.protocol.clean:
        yield (
            f"Already cleaned, it seems: {some(cleaned)}. Cleaning twice changes the text; "
            "use --protocol coco to score it as given."
        )
    elif 0 < len(cleaned) < len(columns):
        yield (
            f"Already cleaned, it seems, unlike the rest: {some(cleaned)}. Case and punctuation "
            "then count as errors; clean both sides alike and use --protocol coco."
        )


def _on_settings(scorer: Scorer) -> Iterator[str]:
    if scorer.protocol.vocabulary_threshold and scorer.vocabulary is None:
        yield (
            f"Published {scorer.protocol.name} scores turn rare words into <unk>, which raises "
            "them. To compare with a paper, give its training reports with --vocabulary."
        )
    if scorer.lacks_meteor:
        yield f"METEOR is left out. {HOW_TO_INSTALL}"


def _is_non_latin(text: str) -> bool:
    """Are most of its letters ones that English metrics cannot read?"""
    if text.isascii():
        return False
    plain = text.encode("ascii", "ignore").decode()
    if 10 * len(plain) > 9 * len(text):  # Nearly every report: a few µ or é.
        return False
    return sum(map(str.isalpha, text)) > 2 * sum(map(str.isalpha, plain))
