"""UNITER and VL-BERT. Shapes: B batch, T tokens, R regions, S both, H width, D feature."""
