"""Readers for features that were computed elsewhere."""
