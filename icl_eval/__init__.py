"""Evaluate pathology report generation with retrieved in-context examples.

Names are imported on first use, so that scoring never waits for retrieval or torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
