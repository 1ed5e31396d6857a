"""Readers of questions, sequences and plain text."""
