"""UNITER and VL-BERT."""
