"""Patch encoders: from tiles to feature vectors."""
