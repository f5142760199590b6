"""Every setting, declared once.

The command line, experiment files, the check on resuming and the manual's tables all follow
from these declarations.
"""

from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic import NonNegativeInt as Natural
from pydantic import PositiveFloat as Amount
from pydantic import PositiveInt as Count

from icl_eval.data.arm import Control, Exclusion, Order
from icl_eval.support.documents import Commas, ContextParts, File, Options, Several, Text
from icl_eval.support.hardware import Precision

if TYPE_CHECKING:
    from icl_eval.backbones.protocol import ModelOptions
    from icl_eval.metrics.scorer import Scorer
    from icl_eval.retrieval.recipe import IndexRecipe

DEFAULT_K = (0, 1, 3, 5)
UNCUT_WORDS = 500  # Stands in for the cut under protocols that have none.

Group = Literal["data", "grid", "cases", "slides", "generation", "scoring"]
# What a new value does to a run folder that has results.
Change = Literal["adds", "rescores", "free", "fixed", "fixed by answers"]
Given = Annotated[
    Any, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
]
Size = Annotated[Count | None, BeforeValidator(lambda value: None if value == "all" else value)]
Temperature = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True, slots=True)
class About:
    group: Group
    change: Change
    metavar: str  # '' for a switch.
    several: bool = False  # The option may be repeated.
    # In an experiment file it starts from the file's folder: always, or if that path exists.
    path: Literal["always", "if found"] | None = None
    help: str = ""  # The setting's docstring.


def setting(default: Any, *about: Any, **more: Any) -> Any:
    declared = Field(default)
    declared.metadata.append(About(*about, **more))
    return declared


class Declared(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        protected_namespaces=(),
        use_attribute_docstrings=True,
    )

    @classmethod
    @cache
    def about(cls) -> dict[str, About]:
        return {
            name: replace(about, help=" ".join((declared.description or "").split()))
            for name, declared in cls.model_fields.items()
            for about in declared.metadata
            if isinstance(about, About)
        }

    @classmethod
    def by_group(cls) -> dict[Group, dict[str, About]]:
        declared = cls.about().items()
        return {
            g: {name: about for name, about in declared if about.group == g}
            for g in get_args(Group)
        }

    @classmethod
    def shown_default(cls, name: str) -> str:
        """As it would be typed; '' where its help says what happens without it."""
        default = cls.model_fields[name].default
        values = default if isinstance(default, tuple) else [default]
        return ",".join(str(v) for v in values if v is not None and v is not False and v != {})


class IndexSettings(Declared):
    """How slides become vectors and views."""

    index: Text = setting("default", "slides", "fixed", "NAME", path="if found")
    """How slides are cut, embedded and searched: a recipe's name, or your own YAML file."""
    encoder: Given = setting(None, "slides", "fixed", "M", path="if found")
    """The patch encoder, in place of the recipe's. With ready-made features, the name of the one
    that made them."""
    mpp: Amount | None = setting(None, "slides", "fixed", "X")
    """µm a pixel of slides that state no believable value."""
    view: Literal["mosaic", "thumbnail", "tiles"] = setting(
        "mosaic", "slides", "fixed by answers", "mosaic|thumbnail|tiles"
    )
    """The picture of a slide that a model is shown."""
    view_size: Annotated[int, Field(ge=32, le=4096)] = setting(
        512, "slides", "fixed by answers", "PIXELS"
    )
    """The side of a view."""
    view_count: Annotated[int, Field(ge=1, le=64)] = setting(4, "slides", "fixed by answers", "N")
    """Tiles in a mosaic, or in the view `tiles`."""
    dtype: Precision | None = setting(
        None, "generation", "fixed by answers", "float32|bfloat16|float16"
    )
    """The precision of encoders and models. By default each takes what suits it and the
    hardware."""
    device: str | None = setting(None, "generation", "free", "NAME")
    """cpu, cuda:1, mps, or auto to spread a model over all devices. By default CUDA, else MPS, else
    the CPU."""

    def recipe(self) -> "IndexRecipe":
        from icl_eval.retrieval.recipe import load_recipe

        return load_recipe(self.index, encoder=self.encoder)

    def view_options(self) -> dict[str, Any]:
        return {"kind": self.view, "size": self.view_size, "count": self.view_count}


class Settings(IndexSettings):
    """All that `evaluate` takes besides its data, its models and its folder."""

    k: Commas[Natural] | None = setting(None, "grid", "adds", "0,1,3,5", several=True)
    """Numbers of examples. By default 0,1,3,5, as far as the pool allows."""
    select: Commas[Any] = setting(("nearest",), "grid", "adds", "NAME", several=True)
    """How examples are chosen: nearest, aligned, random, diverse, or your own."""
    prompt: Annotated[Several[Text], Field(min_length=1)] = setting(
        ("default",), "grid", "adds", "NAME", several=True, path="if found"
    )
    """default, single-turn, pathgenic, or your own .jinja file."""
    context: Several[ContextParts] = setting((), "grid", "adds", "guideline,feedback", several=True)
    """Notes to add to the prompt: guideline, feedback, or your own. Each use gives arms beside the
    plain ones."""
    decode: Commas[Any] = setting(("greedy",), "grid", "adds", "NAME", several=True)
    """consensus, or your own, adds arms that write a draft from each example and keep the best."""
    order: Commas[Order] | None = setting(
        None, "grid", "adds", "nearest-first,nearest-last,shuffled", several=True
    )
    """The order of the examples. By default, as the selector gives them."""
    pool_size: Commas[Size] | None = setting(None, "grid", "adds", "100,1000,all", several=True)
    """Take examples from only so many cases of the pool. A smaller part lies within a larger."""
    temperature: Commas[Temperature] = setting((0,), "grid", "adds", "T", several=True)
    """Above 0, the text is sampled, with a seed for each case."""
    control: Several[Control] = setting((), "grid", "adds", "swapped-slide", several=True)
    """Ask again with another patient's slide as the query, to see whether the model looks at it."""
    baseline: Several[Any] = setting((), "grid", "adds", "MODULE:NAME", several=True)
    """A model-free arm of your own, beside the built-in ones."""
    predictions: Several[Path] = setting((), "grid", "adds", "FILE", several=True, path="always")
    """Another system's reports, as one more arm. They must cover every query."""
    repeats: Annotated[int, Field(ge=1, le=1000)] | None = setting(None, "grid", "adds", "N")
    """Draw random examples and sampled text N times. Each arm stays one row, the mean of its
    draws."""

    queries: Literal["test", "val"] = setting("test", "cases", "fixed", "test|val")
    """The split to write reports for. Use val for tuning."""
    exclude: Exclusion = setting("patient", "cases", "fixed", "patient|hospital|self")
    """What an example may not share with the query. self bars only the slide itself, to reproduce a
    paper, and marks every table."""
    folds: Annotated[int, Field(ge=2)] | None = setting(None, "cases", "fixed", "N")
    """Cross-validate by patient, or by hospital with --exclude hospital. Every case is a query
    once."""
    pool: File | None = setting(None, "cases", "fixed", "INDEX", path="always")
    """Take examples from another cohort's saved index."""
    limit: Count | None = setting(None, "cases", "adds", "N")
    """A seeded sample of N queries. A higher limit adds to it."""
    fields: Commas[str] | None = setting(
        None, "cases", "fixed by answers", "site,history", several=True
    )
    """Columns of the reports that the model is told about the query. Every table says which."""
    unseen_only: bool = setting(False, "cases", "free", "")
    """Leave out queries whose patient a checkpoint trained on, rather than refuse the run."""
    retrieve_by: Literal["features", "tokens"] = setting(
        "features", "cases", "fixed", "features|tokens"
    )
    """Search by pooled features, or by the tokens of a PathGenIC checkpoint."""
    seed: Natural = setting(0, "cases", "fixed", "N")
    """The seed of every random choice."""
    split_seed: Natural | None = setting(None, "cases", "fixed", "N")
    """A seed of their own for drawn splits, folds and the sample of --limit. By default, --seed."""

    example_words: Count | None = setting(None, "generation", "fixed by answers", "N")
    """How many words of an example a model is shown, and of any arm's report are scored. By default
    the protocol's cut, or 500."""
    max_new_tokens: Count | None = setting(None, "generation", "fixed by answers", "N")
    """The most tokens that a model may write. By default 4 for each of those words."""
    text_only: bool = setting(False, "generation", "free", "")
    """Show the model no images."""
    trust_remote_code: bool = setting(False, "generation", "free", "")
    """Run a model's own code."""
    model_option: Options = setting({}, "generation", "free", "NAME=VALUE", several=True)
    """A keyword for your own model's class or function."""
    base_url: str | None = setting(None, "generation", "free", "URL")
    """The server of an openai:NAME model."""
    concurrency: Count = setting(8, "generation", "free", "N")
    """Server requests at once."""
    timeout: Amount = setting(600, "generation", "free", "SECONDS")
    """For one server request."""

    protocol: str = setting("first100", "scoring", "rescores", "NAME")
    """How text is prepared and scored: first100, full, coco, histgen or pathtext."""
    metrics: Commas[Any] | None = setting(None, "scoring", "rescores", "LIST", several=True)
    """By default bleu,meteor,rouge_l,fact_ent,clinical. Give some of them; cider, bertscore or
    judge; or your own."""
    primary: Any = setting(None, "scoring", "rescores", "METRIC")
    """The metric of the verdict. By default bleu4."""
    length: Commas[Count] | None = setting(None, "scoring", "rescores", "N", several=True)
    """Move the protocol's cut to N tokens, or sweep it: 100,200,300."""
    vocabulary: File | None = setting(None, "scoring", "rescores", "REPORTS", path="always")
    """Under histgen or pathtext, turn words that are rare in this file's train split into <unk>."""
    ner: Text | None = setting(None, "scoring", "rescores", "MODEL", path="if found")
    """A token-classification model that finds fact_ent's entities, in place of the lexicon."""
    bertscore_model: Text | None = setting(None, "scoring", "rescores", "MODEL", path="if found")
    """The encoder of bertscore: a hub id or a folder. By default FacebookAI/roberta-large."""
    bertscore_layer: Count | None = setting(None, "scoring", "rescores", "N")
    """The layer that bertscore reads. By default the usual one of a well-known encoder, else the
    last."""
    judge: Given = setting(None, "scoring", "rescores", "M", path="if found")
    """The model that rates reports for the metric judge: a hub id, a folder, openai:NAME or
    module:attribute."""
    judge_prompt: Text | None = setting(None, "scoring", "rescores", "FILE", path="if found")
    """Your own .jinja file of what the judge is asked."""
    judge_tokens: Count | None = setting(None, "scoring", "rescores", "N")
    """The most tokens of the judge's reply, with its reasoning. By default 1024."""
    judge_base_url: str | None = setting(None, "scoring", "rescores", "URL")
    """The server of an openai:NAME judge. By default, --base-url."""
    label: str | None = setting(None, "scoring", "rescores", "COLUMN")
    """A slide-level label to score as well."""
    labels: File | None = setting(None, "scoring", "rescores", "FILE", path="always")
    """A table with id and the --label column, if the reports lack it."""

    def scorer(self) -> "Scorer":
        from icl_eval.metrics.scorer import Scorer

        return Scorer(**{name: getattr(self, name) for name in SCORING})

    def model_options(self) -> "ModelOptions":
        from icl_eval.backbones.protocol import ModelOptions

        return ModelOptions(
            **{part.name: getattr(self, part.name) for part in fields(ModelOptions)}
        )

    def with_defaults(self, **values: Any) -> Self:
        """A copy in which these values fill the settings that are still None."""
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        return self.model_copy(update=unset)

    def with_lengths_for(self, cut: int | None) -> Self:
        from icl_eval.methods.pipeline import TOKENS_A_WORD

        words = self.example_words or cut or UNCUT_WORDS
        return self.with_defaults(example_words=words, max_new_tokens=TOKENS_A_WORD * words)

    @property
    def word_limit(self) -> int:
        """The most words that a model can both be shown and write. Every arm is held to it."""
        assert self.example_words and self.max_new_tokens, "with_lengths_for sets these."
        return min(self.example_words, self.max_new_tokens)


class Experiment(Settings):
    """A whole run as plain values: a YAML file, command-line options, or both."""

    reports: Path | None = setting(None, "data", "fixed", "FILE", path="always")
    """A table with id and report, or HistGen's or PathText's files."""
    slides: Path | None = setting(None, "data", "fixed", "DIR", path="always")
    """Whole slides or plain images, named by id."""
    features: Several[Given] = setting((), "data", "adds", "PATH", several=True, path="always")
    """A folder of feature files; one table, .npz or .pkl; or module:attribute. `run` takes several,
    and NAME=PATH names one."""
    splits: tuple[Natural | float, ...] | Text | None = setting(
        None, "data", "fixed", "FILE|70,10,20", path="if found"
    )
    """A file of splits, or the shares of train, val and test to draw by patient."""
    out: Path | None = setting(None, "data", "free", "RUN", path="always")
    """The run folder. Run again to resume it."""
    model: Any = setting(None, "grid", "adds", "M", several=True, path="if found")
    """A hub id, a folder, a checkpoint, openai:NAME with --base-url, or module:attribute."""
    context_model: Given = setting(None, "grid", "fixed by answers", "M", path="if found")
    """The model that writes guidelines and feedback. By default each model itself, or its base."""


SCORING = [
    *(n for n, about in Settings.about().items() if about.group == "scoring" and "label" not in n),
    *("seed", "base_url", "concurrency", "timeout", "device", "dtype", "trust_remote_code"),
]
NEW_SLIDE_SETTINGS = (
    *("select", "prompt", "context", "decode", "order", "temperature", "seed", "encoder", "mpp"),
    *("example_words", "max_new_tokens", "dtype", "device", "trust_remote_code", "text_only"),
    *("model_option", "base_url", "timeout"),
)
