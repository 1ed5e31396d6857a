"""The pictures and captions of a PDF."""
