"""`cutline serve`: the browser app, and the JSON API under it."""
