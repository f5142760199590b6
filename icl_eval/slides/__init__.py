"""Whole slides and plain images: tissue, tiles, patch features and views."""
