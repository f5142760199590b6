"""The one place that decides which cases are one slide, one patient or one hospital."""
