"""Every setting of a run besides its data and its models."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from icl_eval.backbones.protocol import ModelOptions
from icl_eval.data.prediction import Exclusion
from icl_eval.methods.consensus import Decoding
from icl_eval.methods.context import Parts
from icl_eval.metrics.scorer import Scorer
from icl_eval.prompting.composer import TOKENS_A_WORD
from icl_eval.retrieval.recipe import IndexRecipe, load_recipe
from icl_eval.retrieval.selection import Selector
from icl_eval.support.documents import Commas, File, Several, Text
from icl_eval.support.hardware import Precision

DEFAULT_K = (0, 1, 3, 5)
UNCUT_WORDS = 500  # Stands in for the cut under protocols that have none.


class IndexSettings(BaseModel):
    """How slides become vectors and views."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    index: Text = "default"
    encoder: Text | Callable[..., Any] | None = None
    mpp: PositiveFloat | None = None
    view: Literal["mosaic", "thumbnail", "tiles"] = "mosaic"
    view_size: Annotated[int, Field(ge=32, le=4096)] = 512
    view_count: Annotated[int, Field(ge=1, le=64)] = 4
    dtype: Precision | None = None
    device: str | None = None

    def recipe(self) -> IndexRecipe:
        return load_recipe(self.index, encoder=self.encoder)

    def view_options(self) -> dict[str, Any]:
        return {"kind": self.view, "size": self.view_size, "count": self.view_count}


class Settings(IndexSettings):
    # The grid.
    k: Commas[NonNegativeInt] | None = None
    select: Commas[Selector] = ("nearest",)
    prompt: Annotated[Several[Text], Field(min_length=1)] = ("default",)
    context: Several[Parts] = ()
    decode: Commas[Decoding] = ("greedy",)
    predictions: Several[Path] = ()

    # The cases.
    queries: Literal["test", "val"] = "test"
    exclude: Exclusion = "patient"
    limit: PositiveInt | None = None
    unseen_only: bool = False
    retrieve_by: Literal["features", "tokens"] = "features"
    seed: NonNegativeInt = 0

    # Generation. The two lengths default to what the protocol's cut needs.
    example_words: PositiveInt | None = None
    max_new_tokens: PositiveInt | None = None
    trust_remote_code: bool = False
    base_url: str | None = None
    concurrency: PositiveInt = ModelOptions().concurrency
    timeout: PositiveFloat = ModelOptions().timeout
    text_only: bool = False

    # Scoring.
    protocol: str = "first100"
    metrics: Commas[str] | None = None
    length: Commas[PositiveInt] | None = None
    vocabulary: File | None = None
    ner: Text | None = None
    label: str | None = None
    labels: File | None = None

    def scorer(self) -> Scorer:
        return Scorer(
            protocol=self.protocol,
            metrics=self.metrics,
            length=self.length,
            vocabulary=self.vocabulary,
            ner=self.ner,
            seed=self.seed,
        )

    def model_options(self) -> ModelOptions:
        return ModelOptions(
            **{part.name: getattr(self, part.name) for part in fields(ModelOptions)}
        )

    def with_defaults(self, **values: Any) -> Self:
        """A copy in which these values fill the settings that are still None."""
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        return self.model_copy(update=unset)

    def with_lengths_for(self, cut: int | None) -> Self:
        words = cut or UNCUT_WORDS
        return self.with_defaults(example_words=words, max_new_tokens=TOKENS_A_WORD * words)
