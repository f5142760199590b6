"""Thin commands over the Python API."""

from icl_eval.cli.app import main

__all__ = ["main"]
