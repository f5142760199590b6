"""The grid of arms, the run folder and the runner."""
