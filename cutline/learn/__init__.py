"""The one train loop, with its checkpoints and devices."""
