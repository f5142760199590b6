"""Report PDFs to a table of reports: text, cleaning, summary, quality filter, pairing."""
