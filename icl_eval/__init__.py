"""Evaluate pathology report generation with retrieved in-context examples."""
