"""The one train loop, and what feeds and watches it."""
