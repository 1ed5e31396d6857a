"""Extract region features from pictures."""
