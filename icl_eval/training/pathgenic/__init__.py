"""PathGenIC: the connector is aligned with the reports, then trains with the LoRA adapters."""

from icl_eval.training.pathgenic.settings import Settings
from icl_eval.training.pathgenic.task import make_task

__all__ = ["Settings", "make_task"]
