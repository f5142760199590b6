"""Templates, and the chat messages they produce."""
