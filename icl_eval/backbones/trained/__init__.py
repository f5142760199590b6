"""Checkpoints from `train`, as backbones."""
