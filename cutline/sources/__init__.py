"""Readers of the formats that pictures, captions and labels come in."""
