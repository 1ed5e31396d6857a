"""Corpora and labelled sets: reading, splitting and storing them."""
