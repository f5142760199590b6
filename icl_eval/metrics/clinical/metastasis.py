"""Tells a metastasis from a primary tumour, and reads where it came from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from icl_eval.metrics.clinical.diagnosis import gravest
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.clinical.mentions import Mention, Reading
from icl_eval.metrics.clinical.words import word_set

_SHORT_REPORT_SENTENCES, _LABEL_WORDS = 8, 7
_DEPOSIT = word_set("metastatic metastasis deposit secondary")
_CAME_FROM = word_set("primary origin began started arose originated originating")
_NODAL = word_set("node nodal lymph neck axillary axilla sentinel")
_NODE_REACH_WORDS = 12


def opening_specimen(reading: Reading) -> Mention | None:
    """The organ with which a short report opens: 'Liver, core.'"""
    if len(reading.sentences) > _SHORT_REPORT_SENTENCES:  # A long one has many specimens.
        return None
    first = next((m for m in reading.mentions if m.concept.kind in ("organ", "type")), None)
    if first is None or first.concept.kind != "organ" or first.first > 2 or first.aside:
        return None
    rest = reading.after(first.stop, _LABEL_WORDS)
    is_label = ":" in rest or (
        len(rest) < _LABEL_WORDS
        and not any(m.concept.kind == "type" for m in reading.sentences[first.sentence])
    )
    return first if is_label else None


def is_deposit(reading: Reading, tumour: Mention) -> bool:
    """'Metastatic carcinoma', 'a deposit of carcinoma'."""
    return not _DEPOSIT.isdisjoint(reading.before(tumour.first + 1, 5))


def origins_named(reading: Reading) -> list[Mention]:
    """'From the colon', 'of renal origin', 'metastatic breast carcinoma'."""
    specimen = opening_specimen(reading)
    deposits = {mention.sentence for mention in _deposits(reading)}
    if not (specimen or deposits):
        return []
    return [
        mention
        for place, mention in enumerate(reading.mentions)
        if mention.concept.kind == "organ" and mention.concept.name != "lymph node"
        if (mention.sentence in deposits or specimen)
        and not (specimen and specimen.concept.name == mention.concept.name)
        if _is_origin(
            reading, place, of_deposit=mention.sentence in deposits, is_placed=bool(specimen)
        )
    ]


def _is_origin(reading: Reading, place: int, *, of_deposit: bool, is_placed: bool) -> bool:
    organ = reading.mentions[place]
    before, after = reading.before(organ.first, 5), reading.after(organ.stop, 8)
    if ":" in after or organ.negated:
        return False
    if not _CAME_FROM.isdisjoint(before) or {"origin", "primary"} & set(after[:2]):
        return True
    if "from" in before[-3:] and (of_deposit or "spread" in before):
        return True
    if not of_deposit:
        return False
    if before[-1:] == ["of"] and is_placed:  # 'Skin: metastatic carcinoma of the breast'.
        return True
    noun = reading.mentions[place + 1 : place + 2]
    is_adjective = bool(noun) and noun[0].concept.kind == "type" and noun[0].first == organ.stop
    return is_adjective and not _DEPOSIT.isdisjoint(before)


def _deposits(reading: Reading) -> list[Mention]:
    """Each statement of a metastasis, in a node or anywhere else."""
    if _DEPOSIT.isdisjoint(reading.vocabulary):
        return []
    tumours = (m for m in reading.mentions if m.concept.behaviour == "malignant")
    found = (*reading.all_of("metastasis"), *(m for m in tumours if is_deposit(reading, m)))
    return [mention for mention in found if mention.is_stated and mention.section != "gross"]


def metastatic(
    reading: Reading, types: Sequence[Mention], organ: str, pm: Finding | None
) -> tuple[Finding | None, Finding | None]:
    """'yes' for tumour beyond its own organ and that organ's nodes; and the organ of origin."""
    distant = next(_distant_spread(reading, types, organ), None)
    is_placed = bool(types) and opening_specimen(reading) is not None
    if distant and not (is_placed or (types and is_deposit(reading, types[0]))):
        return Finding("yes", reading.span(distant)), None  # The specimen holds the primary.
    named = origins_named(reading) if distant or is_placed else []
    origins = [m for m in named if m.concept.name != organ]
    if distant or origins:
        span = reading.span(distant or origins[0])
        sources = [(m.concept.name, m) for m in origins] + [
            (m.concept.organ, m)
            for m in types
            if m.concept.organ not in ("", organ) and is_deposit(reading, m)
        ]
        origin = next((Finding(name, reading.span(m)) for name, m in sources), None)
        return Finding("yes", span), origin
    if pm:
        return Finding("no" if pm.value == "pM0" else "yes", pm.span), None
    denials = [m for m in reading.all_of("distant metastasis") if m.negated] + [
        m for m in gravest(types) if "primary" in reading.before(m.first, 2)
    ]
    return (Finding("no", reading.span(denials[0])) if denials else None), None


def _distant_spread(reading: Reading, types: Sequence[Mention], organ: str) -> Iterator[Mention]:
    first = next((m for m in types if m.concept.behaviour == "malignant"), None)
    for deposit in _deposits(reading):
        if organ == "lymph node" or _is_distant(reading, deposit, first, organ):
            yield deposit
    for mention in reading.all_of("distant metastasis"):
        answer = reading.after(mention.stop, 2)
        if mention.is_stated and not {"present", "yes", "to"}.isdisjoint(answer):
            yield mention
    for cue, seat in pairwise(reading.mentions if "spread" in reading.vocabulary else ()):
        is_spread = reading.words[cue.first : seat.first] == ["spread", "to"] and seat.is_stated
        is_organ = seat.concept.kind == "organ" and seat.concept.name != organ
        if is_spread and is_organ and _NODAL.isdisjoint(reading.after(seat.first, 4)):
            yield seat


def _is_distant(reading: Reading, deposit: Mention, first: Mention | None, organ: str) -> bool:
    """It is the report's first diagnosis, or it lies in another organ; and no node is near."""
    place = reading.last_mention(deposit.first)
    seats = {
        m.concept.name
        for m in reading.mentions[max(0, place - 3) : place + 4]
        if m.sentence == deposit.sentence and m.concept.kind == "organ" and m.is_stated
    }
    before = reading.words[max(0, deposit.first - _NODE_REACH_WORDS) : deposit.first]
    if "lymph node" in seats or not _NODAL.isdisjoint(
        reading.after(deposit.stop, _NODE_REACH_WORDS)
    ):
        return False
    if first and first.sentence == deposit.sentence and deposit.first <= first.stop + 2:
        return _NODAL.isdisjoint(before)
    if first is None:
        return bool(seats)
    return bool(seats - {organ}) and _NODAL.isdisjoint(
        reading.before(deposit.first, _NODE_REACH_WORDS)
    )
