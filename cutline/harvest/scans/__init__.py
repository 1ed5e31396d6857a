"""The pictures and text of a scanned page."""
