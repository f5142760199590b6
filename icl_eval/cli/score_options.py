"""The scoring options that `run`, `score` and `compare` share."""

from typing import Annotated

import typer

ProtocolOption = Annotated[
    str | None,
    typer.Option(
        "--protocol",
        metavar="NAME",
        help="How text is prepared and scored: first100 (default), full, coco, histgen, pathtext.",
    ),
]
MetricsOption = Annotated[
    str | None,
    typer.Option(
        "--metrics",
        metavar="LIST",
        help="Some of bleu,meteor,rouge_l,fact_ent,clinical. Default: all.",
    ),
]
LengthOption = Annotated[
    str | None,
    typer.Option(
        "--length",
        metavar="N",
        help="Move the protocol's cut to N tokens, or sweep it: 100,200,300.",
    ),
]
VocabularyOption = Annotated[
    str | None,
    typer.Option(
        "--vocabulary",
        metavar="REPORTS",
        help="Under histgen or pathtext, turn words rare in this file's train split into <unk>.",
    ),
]
NerOption = Annotated[
    str | None,
    typer.Option(
        "--ner",
        metavar="MODEL",
        help="A token-classification model that finds fact_ent's entities, not the lexicon.",
    ),
]
