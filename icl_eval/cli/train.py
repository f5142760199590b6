"""The `train` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from icl_eval.cli.options import Reports, command, dataset, flag, given, option
from icl_eval.support.errors import InputError, printable
from icl_eval.support.processes import processes

commands = typer.Typer()
KINDS_HELP = (
    "pathgenic; a generator: migen, transformer, mem-transformer, att-lstm, cnn-rnn; "
    "or a classifier: max-pool, abmil, dsmil, clam-sb, transmil."
)


@command(commands, "splits", "labels", "seed", "dtype", "device")
def train(
    kind: Annotated[str, typer.Argument(help=KINDS_HELP)],
    reports: Reports,
    features: Annotated[
        str, option("PATH", "The features: a folder of files, a table, or module:attribute.")
    ],
    out: Annotated[
        Path, option("CHECKPOINT", "The folder for the checkpoint. Run again to resume.")
    ],
    model: Annotated[
        str | None, option("BASE", "For pathgenic: the language model or VLM to build on.")
    ] = None,
    context: Annotated[
        str | None,
        option("LIST", "For pathgenic: notes in training prompts, such as guideline,feedback."),
    ] = None,
    k: Annotated[
        int | None, option("N", "For pathgenic: how many examples a training prompt has.", "--k")
    ] = None,
    label: Annotated[
        str | None, option("COLUMN", "The column of labels that a classifier learns.")
    ] = None,
    epochs: Annotated[
        int | None, option("N", "Passes over the data. Default: the paper's.")
    ] = None,
    learning_rate: Annotated[float | None, option("X", "Default: the paper's.")] = None,
    batch_size: Annotated[int | None, option("N", "Cases in a forward pass.")] = None,
    accumulate: Annotated[
        int | None, option("N", "Forward passes in a step, over all processes.")
    ] = None,
    patience: Annotated[
        int | None, option("N", "Stop after N epochs with no gain on the val split.")
    ] = None,
    max_patches: Annotated[
        int | None, option("N", "Use a sample of at most N patches of a case. Default: 10,000.")
    ] = None,
    gradient_checkpointing: Annotated[
        bool | None, flag("--gradient-checkpointing", "Use less memory, and more time.")
    ] = None,
    others: Annotated[
        list[str] | None,
        option("NAME=VALUE", "Any other setting of this kind of network. Repeatable.", "--set"),
    ] = None,
    **settings: Any,
) -> None:
    """Train a report generator or a slide classifier on features."""
    settings = given(locals(), "kind", "reports", "features", "others")
    from icl_eval.training import api

    for text in others or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set {text}: write NAME=VALUE.")
        if (name := name.replace("-", "_")) in settings:
            raise InputError(f"{name} is given twice. It takes one value.")
        settings[name] = value
    data = dataset(
        reports, {n: settings[n] for n in ("splits", "seed") if n in settings}, features=features
    )
    settings.pop("splits", None)
    trained = api.train(kind, data, **settings)
    if processes().is_main:
        kept = f"epoch {trained.best_epoch} of {len(trained.epochs)}"
        print(printable(f"{out} holds {kept}. Use it with: icl-eval run ... --model {out}"))
