"""The documented import path of `embed`, which lives in `feature_folder`."""

from icl_eval.slides.feature_folder import EmbedResult, embed

__all__ = ["EmbedResult", "embed"]
