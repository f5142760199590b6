"""Clinical meaning: a pathology lexicon, the findings of a report, and their agreement."""
