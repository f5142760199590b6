"""One accelerate training loop, and what each kind of network gives it."""
