"""The pretraining objectives of a backbone, one per file."""
