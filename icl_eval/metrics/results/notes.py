"""What a reader must know before trusting a table of scores."""

from collections.abc import Iterator, Mapping, Sequence

from icl_eval.metrics.results.cases import CommonCases
from icl_eval.metrics.results.comparisons import RANDOM, Pairing
from icl_eval.metrics.results.schema import LEAK_WARNING, ArmScores
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.totals import Statistics
from icl_eval.metrics.text.cleaning import looks_cleaned
from icl_eval.support.errors import count, some

ONE_PATIENT = "One patient gives no interval and no p-value."
ENOUGH_PATIENTS = 30


def write_notes(
    common: CommonCases,
    arms: Sequence[ArmScores],
    statistics: Mapping[str, Mapping[str, Statistics]],
    pairings: Sequence[Pairing],
    scorer: Scorer,
) -> tuple[str, ...]:
    return (
        *_on_design(common, arms, pairings),
        *_on_outputs(arms, common.word_limit or scorer.words),
        *_on_word_limit(common),
        *_on_unjudged(arms, statistics),
        *_on_text(common, scorer),
        *_on_settings(scorer),
    )


def _on_design(
    common: CommonCases, rows: Sequence[ArmScores], pairings: Sequence[Pairing]
) -> Iterator[str]:
    arms, size = [row.arm for row in rows if row.arm.kind != "control"], len(common.cases)
    if any(row.arm.exclude == "self" for row in rows):
        yield f"{LEAK_WARNING}, which inflates the scores."
    if common.left_out:
        by_size = sorted((row for row in rows if row.arm in arms), key=lambda row: row.finished)
        yield (
            f"Scored on the {count(size, 'case')} that every arm finished "
            f"({some(f'{row.arm.name} has {row.finished}' for row in by_size)}). "
            f"Left out: {some(common.left_out)}."
        )
    patients = len({case.patient for case in common.cases})
    if patients == 1:
        yield ONE_PATIENT
    elif patients < ENOUGH_PATIENTS:
        yield f"With only {patients} patients, intervals and p-values are rough."
    if blind := [arm.name for arm in arms if arm.has_no_input]:
        yield f"No input (visual mode none at k = 0, so no slide and no example): {some(blind)}."
    controlled = {pairing.arm for pairing in pairings if pairing.kind == RANDOM}
    retrieving = [arm.name for arm in arms if arm.k and arm.selector != RANDOM]
    uncontrolled = [name for name in retrieving if name not in controlled]
    if uncontrolled and not any(pairing.kind == "requested" for pairing in pairings):
        which = f" of {some(uncontrolled)}" if controlled else ""
        yield (
            f"Gains{which} cannot be credited to retrieval without random examples at the same k: "
            "add --select nearest,random."
        )


def _on_outputs(arms: Sequence[ArmScores], words: int | None) -> Iterator[str]:
    def counted(field: str) -> str:
        counts = ((row.arm.name, getattr(row.audit, field)) for row in arms)
        return some(f"{number} in {name}" for name, number in counts if number)

    if empty := counted("empty"):
        yield f"Empty predictions score 0: {empty}."
    if refusals := counted("refusals"):
        yield f"Refusals are scored as written: {refusals}."
    if capped := counted("capped_early"):
        place = f"the cut at {words} words" if words else "their end"
        yield (
            f"Outputs hit the token cap before {place}: {capped}. Run again with a higher "
            "--max-new-tokens and another --out. For a trained generator, raise its max_tokens."
        )


def _on_word_limit(common: CommonCases) -> Iterator[str]:
    limit = common.word_limit
    if limit and 10 * sum(len(c.reference.split()) > limit for c in common.cases) > len(
        common.cases
    ):
        yield (
            f"Many references are over {limit} words. Examples and predictions are cut at {limit}, "
            "so every arm misses a diagnosis that comes later. --example-words raises the limit."
        )


def _on_unjudged(
    arms: Sequence[ArmScores], statistics: Mapping[str, Mapping[str, Statistics]]
) -> Iterator[str]:
    for key in statistics[arms[0].arm.name]:
        gaps = ((row.arm.name, row.n - statistics[row.arm.name][key].mask.sum()) for row in arms)
        if unjudged := some(f"{number} in {name}" for name, number in gaps if number):
            yield f"Cases that {key} could not judge are left out of its mean: {unjudged}."


def _on_text(common: CommonCases, scorer: Scorer) -> Iterator[str]:
    columns = {"the references": [case.reference for case in common.cases]}
    owners = {"the references": common.cases}
    for name, own in common.arms.items():
        columns[f"the predictions of {name}"] = list(own.texts)
        owners[f"the predictions of {name}"] = own.rows

    foreign = {text for text in set().union(*columns.values()) if _is_non_latin(text)}
    ids = {
        case.id: None
        for name, texts in columns.items()
        for case, text in zip(owners[name], texts, strict=True)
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
    if scorer.protocol.vocabulary_threshold and scorer.rules.vocabulary is None:
        yield (
            f"Published {scorer.protocol.name} scores turn rare words into <unk>, which raises "
            "them. To compare with a paper, give its training reports with --vocabulary."
        )
    yield from scorer.notes


def _is_non_latin(text: str) -> bool:
    """Are most of its letters ones that English metrics cannot read?"""
    if text.isascii():
        return False
    plain = text.encode("ascii", "ignore").decode()
    if 10 * len(plain) > 9 * len(text):  # Nearly every report: a few µ or é.
        return False
    return sum(map(str.isalpha, text)) > 2 * sum(map(str.isalpha, plain))
