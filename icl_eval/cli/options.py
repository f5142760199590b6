"""Options that several commands share. None always means 'not given'; defaults live in Settings."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from icl_eval.support.hardware import Precision


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, show_default=False)


def given(values: dict[str, Any], *skip: str) -> dict[str, Any]:
    """The options that the user gave, from a command's `locals()`."""
    return {name: value for name, value in values.items() if value is not None and name not in skip}


Reports = Annotated[
    Path, typer.Argument(help="A table with id and report, or HistGen's or PathText's files.")
]
Slides = Annotated[Path | None, option("DIR", "Whole slides or plain images, named by id.")]
Features = Annotated[
    Path | None,
    option("PATH", "A folder of feature files; one table, .npz or .pkl; or module:attribute."),
]
Splits = Annotated[
    str | None, option("FILE|70,10,20", "A splits file, or shares drawn by patient.")
]
Labels = Annotated[
    Path | None, option("FILE", "A table with id and the --label column, if the reports lack it.")
]
Seed = Annotated[int | None, option("N", "Seed of every random choice. Default: 0.")]

Index = Annotated[
    str | None, option("NAME", "Index recipe: a name in index/, such as uni, or a YAML file.")
]
Encoder = Annotated[
    str | None, option("M", "The patch encoder; with ready-made features, the name of theirs.")
]
Mpp = Annotated[float | None, option("X", "µm a pixel of slides that state no believable value.")]
View = Annotated[
    Literal["mosaic", "thumbnail", "tiles"] | None,
    typer.Option(help="What a VLM sees of a slide. Default: mosaic.", show_default=False),
]
ViewSize = Annotated[int | None, option("PIXELS", "The side of a view. Default: 512.")]
ViewCount = Annotated[int | None, option("N", "Tiles in a mosaic or in --view tiles. Default: 4.")]

MODEL_HELP = "A hub id, a folder, openai:NAME with --base-url, or module:attribute."
ExampleWords = Annotated[
    int | None, option("N", "Cut example reports to N words. Default: the protocol's cut.")
]
MaxNewTokens = Annotated[int | None, option("N", "Default: 4 for each word of the protocol's cut.")]
Dtype = Annotated[
    Precision | None, typer.Option(help="Default: what suits the hardware.", show_default=False)
]
Device = Annotated[
    str | None, option("NAME", "cpu, cuda:1, mps, or auto to spread a model. Default: the best.")
]
TrustRemoteCode = Annotated[bool | None, flag("--trust-remote-code", "Run a model's own code.")]
TextOnly = Annotated[bool | None, flag("--text-only", "Show no images: visual mode `none`.")]
BaseUrl = Annotated[str | None, option("URL", "The server of an openai:NAME model. No default.")]
Timeout = Annotated[float | None, option("SECONDS", "For one server request. Default: 600.")]
