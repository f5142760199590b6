"""Ways to produce a report other than prompting a model once."""
