"""Per-case totals, intervals and paired tests."""
