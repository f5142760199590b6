"""Tables as Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable, Sequence

from icl_eval.report.tables import Cell, Table
from icl_eval.support.errors import printable

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {char: rf"\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # At the start of a row, \\ would read these.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"}
)
ROWS_A_PAGE = 40  # A longer LaTeX table is split, since one that is scaled to fit cannot break.


def markdown(table: Table, signature: str) -> str:
    def line(cells: Sequence[Cell]) -> str:
        return f"| {' | '.join(_cell(c, _markdown_text, '**{}**', '({})') for c in cells)} |"

    rule = "|" + ":--|" * table.labels + "--:|" * (len(table.columns) - table.labels)
    caption = _markdown_text(_caption(table))
    footer = _markdown_text(f"Signature: {signature}")
    lines = [caption, "", line(table.columns), rule, *map(line, table.rows), "", footer]
    return "\n".join(lines) + "\n"


def latex(table: Table, signature: str) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = (_cell(c, _latex_text, r"\textbf{{{}}}", r"{{\scriptsize ({})}}") for c in cells)
        return " & ".join(texts) + r" \\"

    columns = "l" * table.labels + "r" * (len(table.columns) - table.labels)
    lines = [r"% Needs \usepackage{booktabs,graphicx}", f"% Signature: {printable(signature)}"]
    for start in range(0, len(table.rows), ROWS_A_PAGE):
        caption = _caption(table) + (" Continued." if start else "")
        lines += [r"\clearpage"] if start else []  # LaTeX can hold back only so many floats.
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex_text(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", line(table.columns), r"\midrule"),
            *map(line, table.rows[start : start + ROWS_A_PAGE]),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def _caption(table: Table) -> str:
    return f"{table.caption} Warning: {table.warning}." if table.warning else table.caption


def _cell(cell: Cell, escape: Callable[[str], str], bold: str, small: str) -> str:
    text = bold.format(escape(cell.text)) if cell.strong else escape(cell.text)
    return f"{text} {small.format(escape(cell.detail))}" if cell.detail else text


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))  # -- would become a dash.
