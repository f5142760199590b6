"""Slide-level labels: reading them from reports, and scoring them."""
