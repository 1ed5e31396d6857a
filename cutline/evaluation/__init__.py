"""Judge any image model: by a linear probe, and by retrieval."""
