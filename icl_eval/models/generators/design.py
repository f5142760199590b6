"""The sizes of a generator, and how it decodes. The defaults are WsiCaption's."""

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from icl_eval.support.documents import Share


class Design(BaseModel):
    model_config = ConfigDict(frozen=True)

    heads: PositiveInt = 4
    width: PositiveInt = Field(default=512, validate_default=True)
    layers: PositiveInt = 3  # Of the encoder, and of the decoder.
    feed_forward: PositiveInt = 512
    dropout: Share = 0.1
    max_tokens: PositiveInt = 600
    beams: PositiveInt = 3
    block_trigrams: bool = True
    example_weight: NonNegativeFloat = 0.0  # Beyond the paper, whose networks take no examples.

    @field_validator("width")
    @classmethod
    def _fits_heads(cls, width: int, info: ValidationInfo) -> int:
        if width % (heads := info.data.get("heads", 1)):
            raise ValueError(f"it must be a multiple of heads ({heads})")
        return width
