"""Greedy decoding of many prompts at once, on a transformers model's own modules."""
