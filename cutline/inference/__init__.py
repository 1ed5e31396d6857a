"""Open any model, convert it for quick queries, and export it."""
