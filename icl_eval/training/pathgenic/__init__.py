"""PathGenIC: the connector is aligned with the reports, then trains with the LoRA adapters."""

from icl_eval.training.pathgenic.settings import PathGenICSettings
from icl_eval.training.pathgenic.task import make_task

SETTINGS = PathGenICSettings
__all__ = ["SETTINGS", "make_task"]
