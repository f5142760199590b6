"""Trainable networks, and the checkpoint folder that holds one."""
