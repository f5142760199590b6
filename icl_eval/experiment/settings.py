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
    """A recipe for how slides are tiled, embedded and searched: a shipped one, such as uni, or your
    own YAML file."""
    encoder: Given = setting(None, "slides", "fixed", "M", path="if found")
    """The patch encoder, in place of the recipe's: a hub id, a folder or module:attribute. With
    --features, it states which encoder made them."""
    mpp: Amount | None = setting(None, "slides", "fixed", "X")
    """The resolution in µm a pixel: about 0.25 at 40x and 0.5 at 20x. It is used only for slides
    whose files state none, or an implausible one."""
    view: Literal["mosaic", "thumbnail", "tiles"] = setting(
        "mosaic", "slides", "fixed by answers", "mosaic|thumbnail|tiles"
    )
    """The picture of a slide that a model is shown."""
    view_size: Annotated[int, Field(ge=32, le=4096)] = setting(
        512, "slides", "fixed by answers", "PIXELS"
    )
    """The width and height of a view, in pixels."""
    view_count: Annotated[int, Field(ge=1, le=64)] = setting(4, "slides", "fixed by answers", "N")
    """How many tiles the views mosaic and tiles show."""
    dtype: Precision | None = setting(
        None, "generation", "fixed by answers", "float32|bfloat16|float16"
    )
    """The precision of encoders and models. By default each takes what suits it and the
    hardware."""
    device: str | None = setting(None, "generation", "free", "NAME")
    """Where models run: cpu, cuda:1, mps, or auto to spread a model over all devices. By default
    CUDA, else MPS, else the CPU."""

    def recipe(self) -> "IndexRecipe":
        from icl_eval.retrieval.recipe import load_recipe

        return load_recipe(self.index, encoder=self.encoder)

    def view_options(self) -> dict[str, Any]:
        return {"kind": self.view, "size": self.view_size, "count": self.view_count}


class Settings(IndexSettings):
    """All that `evaluate` takes besides its data, its models and its folder."""

    k: Commas[Natural] | None = setting(None, "grid", "adds", "0,1,3,5", several=True)
    """How many examples the model is shown; each value is an arm. By default 0,1,3,5, as far as the
    pool allows."""
    select: Commas[Any] = setting(("nearest",), "grid", "adds", "NAME", several=True)
    """How examples are chosen: nearest (similar slides), aligned (reports that fit the slide),
    diverse (similar, but unlike each other), random, or your own as module:attribute."""
    prompt: Annotated[Several[Text], Field(min_length=1)] = setting(
        ("default",), "grid", "adds", "NAME", several=True, path="if found"
    )
    """The prompt's template: default, single-turn, pathgenic, or your own .jinja file."""
    context: Several[ContextParts] = setting((), "grid", "adds", "guideline,feedback", several=True)
    """Notes to add to the prompt: guideline (rules drawn from similar cases' reports), feedback
    (corrections to the model's report on a similar case), or your own. guideline,feedback puts both
    in one prompt; repeat the option to try each alone. The arms without notes are run too."""
    decode: Commas[Any] = setting(("greedy",), "grid", "adds", "NAME", several=True)
    """consensus adds arms in which the model writes one draft from each example, and the draft most
    like the neighbours' reports is kept. Or give your own."""
    order: Commas[Order] | None = setting(
        None, "grid", "adds", "nearest-first,nearest-last,shuffled", several=True
    )
    """The order in which examples are shown: nearest-first, nearest-last or shuffled. By default,
    the order in which they were selected."""
    pool_size: Commas[Size] | None = setting(None, "grid", "adds", "100,1000,all", several=True)
    """Take examples from a random sample of this many pool cases, or from all. A larger sample
    contains the smaller ones."""
    temperature: Commas[Temperature] = setting((0,), "grid", "adds", "T", several=True)
    """0 always takes the likeliest token. Above 0 the text is sampled, with a seed for each
    case."""
    control: Several[Control] = setting((), "grid", "adds", "swapped-slide", several=True)
    """swapped-slide asks again with another patient's slide in place of the query's, to see whether
    the model looks at it."""
    baseline: Several[Any] = setting((), "grid", "adds", "MODULE:NAME", several=True)
    """A model-free arm of your own, as module:attribute, beside the built-in ones."""
    predictions: Several[Path] = setting((), "grid", "adds", "FILE", several=True, path="always")
    """A file of another system's reports, to score as one more arm. It must cover every query."""
    repeats: Annotated[int, Field(ge=1, le=1000)] | None = setting(None, "grid", "adds", "N")
    """Draw random examples and sampled text N times. An arm's score is the mean of its draws."""

    queries: Literal["test", "val"] = setting("test", "cases", "fixed", "test|val")
    """The split to write reports for. Use val for tuning."""
    exclude: Exclusion = setting("patient", "cases", "fixed", "patient|hospital|self")
    """Examples never come from the query's patient. hospital also bars its hospital. self bars only
    the case itself, as some papers do; every table then carries a warning."""
    folds: Annotated[int, Field(ge=2)] | None = setting(None, "cases", "fixed", "N")
    """Cross-validate in N folds of patients, or of hospitals with --exclude hospital. Every case is
    a query once."""
    pool: File | None = setting(None, "cases", "fixed", "INDEX", path="always")
    """Take examples from another cohort: a folder written by `icl-eval index`."""
    limit: Count | None = setting(None, "cases", "adds", "N")
    """Use only a random sample of N queries. Raising it later keeps those already done."""
    fields: Commas[str] | None = setting(
        None, "cases", "fixed by answers", "site,history", several=True
    )
    """Columns of the reports table, such as the clinical history, that the model is told about the
    query. Every table then names them."""
    unseen_only: bool = setting(False, "cases", "free", "")
    """Skip queries whose patient a checkpoint was trained on. Without this, such a run is
    refused."""
    retrieve_by: Literal["features", "tokens"] = setting(
        "features", "cases", "fixed", "features|tokens"
    )
    """Find similar slides by their pooled features, or by the tokens that a PathGenIC checkpoint
    makes of them."""
    seed: Natural = setting(0, "cases", "fixed", "N")
    """The seed of every random choice."""
    split_seed: Natural | None = setting(None, "cases", "fixed", "N")
    """A separate seed for drawn splits, folds and the sample of --limit. By default, --seed."""

    example_words: Count | None = setting(None, "generation", "fixed by answers", "N")
    """The word limit: examples are cut to N words, and only the first N words of any arm's report
    are scored. By default as many as the protocol scores (100 under first100), or 500 if it scores
    all."""
    max_new_tokens: Count | None = setting(None, "generation", "fixed by answers", "N")
    """The most tokens that a model may write. By default 4 times --example-words."""
    text_only: bool = setting(False, "generation", "free", "")
    """Show the model no images."""
    trust_remote_code: bool = setting(False, "generation", "free", "")
    """Allow a model to run the Python code that comes with it."""
    model_option: Options = setting({}, "generation", "free", "NAME=VALUE", several=True)
    """A keyword argument for your own model's class or function, as NAME=VALUE."""
    base_url: str | None = setting(None, "generation", "free", "URL")
    """The address of the server of an openai:NAME model."""
    concurrency: Count = setting(8, "generation", "free", "N")
    """How many requests a server is sent at once."""
    timeout: Amount = setting(600, "generation", "free", "SECONDS")
    """How many seconds a server may stay silent on one request."""

    protocol: str = setting("first100", "scoring", "rescores", "NAME")
    """How text is cleaned, cut and scored: first100, full, coco, histgen or pathtext."""
    metrics: Commas[Any] | None = setting(None, "scoring", "rescores", "LIST", several=True)
    """What to score: bleu, meteor, rouge_l, fact_ent, clinical, cider, bertscore, judge, or your
    own. By default the first five."""
    primary: Any = setting(None, "scoring", "rescores", "METRIC")
    """The metric that ranks the arms in the verdict. By default bleu4."""
    length: Commas[Count] | None = setting(None, "scoring", "rescores", "N", several=True)
    """Score the first N tokens, in place of the protocol's number. 100,200,300 scores at each
    length."""
    vocabulary: File | None = setting(None, "scoring", "rescores", "REPORTS", path="always")
    """The training reports, for the protocols histgen and pathtext. Words that are rare in them
    become <unk>, as in those papers."""
    ner: Text | None = setting(None, "scoring", "rescores", "MODEL", path="if found")
    """A token-classification model that finds fact_ent's entities, in place of the lexicon."""
    bertscore_model: Text | None = setting(None, "scoring", "rescores", "MODEL", path="if found")
    """The text encoder of bertscore: a hub id or a folder. By default FacebookAI/roberta-large."""
    bertscore_layer: Count | None = setting(None, "scoring", "rescores", "N")
    """The layer that bertscore reads. By default the usual one of a well-known encoder, else the
    last."""
    judge: Given = setting(None, "scoring", "rescores", "M", path="if found")
    """The model that rates reports for the metric judge: a hub id, a folder, openai:NAME or
    module:attribute."""
    judge_prompt: Text | None = setting(None, "scoring", "rescores", "FILE", path="if found")
    """A .jinja template of your own for the judge's prompt."""
    judge_tokens: Count | None = setting(None, "scoring", "rescores", "N")
    """The most tokens that the judge may write, reasoning included. By default 1024."""
    judge_base_url: str | None = setting(None, "scoring", "rescores", "URL")
    """The server of an openai:NAME judge. By default, --base-url."""
    label: str | None = setting(None, "scoring", "rescores", "COLUMN")
    """A column of labels, such as subtype. Each arm is also scored on getting it right."""
    labels: File | None = setting(None, "scoring", "rescores", "FILE", path="always")
    """A table with id and the --label column, if the reports table lacks that column."""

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
    """The reports: a table with the columns id and report, or HistGen's or PathText's files."""
    slides: Path | None = setting(None, "data", "fixed", "DIR", path="always")
    """A folder of whole slides or plain images, each named after its case's id."""
    features: Several[Given] = setting((), "data", "adds", "PATH", several=True, path="always")
    """Ready-made features: a folder with a file for each slide; one table, .npz or .pkl; or
    module:attribute. `run` can compare several sets, each given as NAME=PATH or PATH."""
    splits: tuple[Natural | float, ...] | Text | None = setting(
        None, "data", "fixed", "FILE|70,10,20", path="if found"
    )
    """A file of splits, or percentages of patients to draw for train, val and test, such as
    70,10,20."""
    out: Path | None = setting(None, "data", "free", "RUN", path="always")
    """The folder for the results. Running again on it resumes."""
    model: Any = setting(None, "grid", "adds", "M", several=True, path="if found")
    """The model: a Hugging Face hub id, a folder, a checkpoint from `train`, openai:NAME with
    --base-url, or your own as module:attribute."""
    context_model: Given = setting(None, "grid", "fixed by answers", "M", path="if found")
    """The model that writes the notes of --context. By default each model writes its own, and a
    checkpoint uses its base model."""


SCORING = [
    *(n for n, about in Settings.about().items() if about.group == "scoring" and "label" not in n),
    *("seed", "base_url", "concurrency", "timeout", "device", "dtype", "trust_remote_code"),
]
NEW_SLIDE_SETTINGS = (
    *("select", "prompt", "context", "decode", "order", "temperature", "seed", "encoder", "mpp"),
    *("example_words", "max_new_tokens", "dtype", "device", "trust_remote_code", "text_only"),
    *("model_option", "base_url", "timeout"),
)
