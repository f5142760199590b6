"""The stored form of a run, and its only owner."""
