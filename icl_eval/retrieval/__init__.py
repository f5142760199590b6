"""Slide vectors, the FAISS index and the choice of examples."""
