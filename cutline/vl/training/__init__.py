"""Batches, pretraining and finetuning."""
