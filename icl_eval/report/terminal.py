"""Scores on standard output: the verdict and one table, or else every table."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.comparisons import verdict_metrics
from icl_eval.metrics.results.leaders import ladder_arms, ranked
from icl_eval.metrics.results.schema import ArmScores, Scores
from icl_eval.metrics.results.scoring import UNKNOWN
from icl_eval.report import tables
from icl_eval.report.phrases import name_with_mode, sample_size, short_names, split_metrics
from icl_eval.report.tables import Cell, Table
from icl_eval.report.verdict import Verdict, find_verdict
from icl_eval.support.errors import count, printable, some

MOST_ROWS, MOST_SYSTEMS, MOST_NOTES = 16, 2, 5
TONES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "bold"}
KINDS = {"model-free": "no model", "control": "control", "imported": "imported"}


def print_scores(
    scores: Scores,
    labels: LabelScores | None = None,
    *,
    by: Sequence[str] = (),
    details: bool = False,
) -> None:
    """`by` adds breakdowns: 'category', 'hospital' or both. Other systems' reports alone have no
    verdict, so they are always printed with `details`."""
    is_study = any(row.arm.kind != "imported" for row in scores.arms)
    screen = _Screen(scores, shorten=is_study and not details)
    main, rest = split_metrics(scores)
    verdict = find_verdict(scores)
    if is_study:
        screen.verdict(verdict, details=details)
    if is_study and not details:
        judged = verdict_metrics(scores.primary, scores.scales)
        spare = [scores.scales[key].title for key in main if key not in judged]
        screen.table(_summary(scores, verdict, main), spare=spare)
    else:
        for table in _all_tables(scores, verdict, main, rest):
            screen.table(table)
    subsets = tables.breakdowns(scores)
    for column in ["length"] * bool(scores.lengths) + list(by):
        if subsets[column]:
            screen.table(tables.long_breakdown(scores, column, subsets[column], main))
        else:
            screen.say(f"By {column}: {UNKNOWN} for every case. --references can supply it.")
    if labels is not None:
        screen.table(tables.labels_table(scores, labels))
    screen.footer(most=MOST_NOTES if is_study and not details else None)


def print_comparison(scores: Scores) -> None:
    screen = _Screen(scores, shorten=False)
    if len(scores.comparisons) == 1:
        for side, row in zip("AB", scores.arms, strict=True):
            screen.say(f"{side}: {name_with_mode(row.arm)}", wrap=False)
    screen.table(tables.paired_table(scores))
    screen.footer(most=None)


def _all_tables(
    scores: Scores, verdict: Verdict, main: Sequence[str], rest: Sequence[str]
) -> Iterator[Table]:
    judged = verdict_metrics(scores.primary, scores.scales)
    yield tables.scores_table(scores, main)
    if len((ladder := tables.ladder_table(scores, scores[verdict.subject], judged)).rows) > 1:
        yield ladder
    yield from (tables.comparisons_table(scores, key) for key in judged if scores.comparisons)
    if scores.retrieval:
        yield tables.retrieval_table(scores)
    if rest:
        yield tables.scores_table(scores, rest)
    yield tables.audit_table(scores)


def _summary(scores: Scores, verdict: Verdict, keys: Sequence[str]) -> Table:
    """One line an arm, with the primary metric's interval. A large grid shows its best arms."""
    whole = tables.scores_table(scores, sorted(keys, key=lambda key: key != scores.primary))
    shown, rows = _arms_that_fit(scores, verdict), []
    for row, (_, first, *others) in zip(scores.arms, whole.rows, strict=True):
        if row.arm.name in shown:
            kind = KINDS.get(row.arm.kind, "") + (f", n={row.n}" if row.n != scores.n else "")
            value, *rest = (replace(cell, detail="") for cell in (first, *others))
            rows.append([Cell(row.arm.name, kind), value, Cell(first.detail), *rest])
    modes = dict.fromkeys(row.arm.visual_mode for row in scores.arms if row.arm.visual_mode)
    caption = f"Scores on {sample_size(scores.n, scores.patients)}"
    caption += f"; visual {some(modes)}." if modes else "."
    if hidden := len(scores.arms) - len(rows):
        caption += f" --details adds {count(hidden, 'more arm')}."
    columns = [*whole.columns[:2], Cell("95%"), *whole.columns[2:]]
    return replace(whole, caption=caption, columns=columns, rows=rows)


def _arms_that_fit(scores: Scores, verdict: Verdict) -> set[str]:
    rungs = ladder_arms(scores.arms, scores[verdict.subject].arm).values()
    best: Sequence[ArmScores] = ranked(scores.arms, scores.primary, scores.scales)
    wanted = [
        *(row.arm.name for row in (best[0], *rungs)),
        *(each.best_arm for each in verdict.systems),
        *(a.baseline for a in scores.answers if a.system == verdict.systems[0].system),
        *(row.arm.name for row in (*best, *scores.arms) if row.arm.system),
        *(row.arm.name for row in scores.arms),
    ]
    return set(list(dict.fromkeys(wanted))[:MOST_ROWS])


class _Screen:
    def __init__(self, scores: Scores, *, shorten: bool) -> None:
        width = max(shutil.get_terminal_size(fallback=(120, 24)).columns, 40)
        self._console = Console(width=width, highlight=False, force_jupyter=False)
        self._scores, self._is_empty = scores, True
        self._shorten = short_names(scores) if shorten else str

    def say(self, text: str | Text, *, indent: int = 0, wrap: bool = True) -> None:
        line = self._text(text) if isinstance(text, str) else text
        for part in line.wrap(self._console, self._console.width - indent) if wrap else [line]:
            part.rstrip()
            self._console.print(Text(" " * indent) + part, soft_wrap=True)
        self._is_empty = False

    def verdict(self, verdict: Verdict, *, details: bool) -> None:
        self.say(self._text(f"{verdict.headline}.", "bold"))
        if details or not self._scores[verdict.subject].arm.system:
            self.say(verdict.summary)
        if self._scores.warning:
            self.say(f"! {self._scores.warning}")
        for each in verdict.systems[: None if details else MOST_SYSTEMS]:
            findings = {finding.question: finding for finding in each.findings}
            if findings:
                self.say(f"{each.system}:")
            said = set()
            for finding in findings.values():
                reason = finding.reason if details else finding.brief
                if (finding.word, reason) not in said or details:  # copy-nearest may be the best.
                    said.add((finding.word, reason))
                    word = self._text(f" {finding.word}. ", TONES[finding.tone])
                    self.say(self._text(finding.question) + word + self._text(reason), indent=2)
        for remark in verdict.audit if details else ():
            self.say(f"{'!' if remark.flagged else '*'} {remark.text}")

    def table(self, table: Table, *, spare: Sequence[str] | None = None) -> None:
        """It never cuts a name or a digit. One that is too wide is printed in parts.

        With `spare` it keeps to one line a row and one part, leaving out those columns as needed.
        """
        if not self._is_empty:
            self._console.print()
        self.say(table.caption)
        if table.warning:
            self.say(f"! {table.warning}")
        gap = "\n" if spare is None else " "
        rows = [[self._cell(cell, gap) for cell in row] for row in (table.columns, *table.rows)]
        labels = table.labels
        if labels > 1 and not self._fits(rows, range(len(rows[0]))):
            rows, labels = [[Text("\n  ").join(row[:labels]), *row[labels:]] for row in rows], 1
        parts = [list(range(len(rows[0])))]
        for title in spare or ():
            if not self._fits(rows, parts[0]):
                parts[0] = [at for at in parts[0] if rows[0][at].plain != title]
        while spare is None and len(parts[-1]) > labels + 1 and not self._fits(rows, parts[-1]):
            last = parts.pop()
            ends = range(labels + 1, len(last))
            end = max((n for n in ends if self._fits(rows, last[:n])), default=labels + 1)
            parts += [last[:end], [*last[:labels], *last[end:]]]
        for part in parts:
            for line in grid_lines([[row[at] for at in part] for row in rows], labels):
                self._console.print(line, soft_wrap=True)

    def _fits(self, rows: Sequence[Sequence[Text]], columns: Sequence[int]) -> bool:
        return _width(rows, columns) <= self._console.width

    def footer(self, *, most: int | None) -> None:
        notes = self._scores.notes
        for note in notes[:most]:
            self.say(f"* {note}")
        if hidden := len(notes) - len(notes[:most]):
            self.say(f"* --details adds {count(hidden, 'more note')}.")
        self.say(f"Signature: {self._scores.signature}", wrap=False)

    def _cell(self, cell: Cell, gap: str) -> Text:
        text = self._text(cell.text, "bold" if cell.strong else "")
        detail = f"({cell.detail})" if gap == " " else cell.detail
        return text + Text(gap) + self._text(detail, "dim") if cell.detail else text

    def _text(self, text: str, style: str = "") -> Text:
        return Text(printable(self._shorten(text)), style)


def grid_lines(rows: Sequence[Sequence[Text]], labels: int) -> Iterator[Text]:
    """The first row is the headings. The first `labels` columns hold names, the rest numbers."""
    places = range(len(rows[0]))
    columns = (Column(rows[0][at], justify="left" if at < labels else "right") for at in places)
    grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for row in rows[1:]:
        grid.add_row(*row)
    console = Console(force_jupyter=False)
    for line in console.render_lines(grid, console.options.update_width(_width(rows, places))):
        text = Text.assemble(*((each.text, each.style or "") for each in line))
        text.rstrip()
        yield text


def _width(rows: Sequence[Sequence[Text]], columns: Sequence[int]) -> int:
    lines = ([line for row in rows for line in row[at].plain.split("\n")] for at in columns)
    return sum(max(map(cell_len, column)) + 1 for column in lines) - 1
