"""One file for each objective that reads a caption's tokens."""
