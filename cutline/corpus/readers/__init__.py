"""Readers of the formats that users bring. Each yields records."""
