"""Prepare a corpus's captions for training: clean them, remove leaks, and filter poor pairs."""
