"""Batches and runs of the vision-language models."""
