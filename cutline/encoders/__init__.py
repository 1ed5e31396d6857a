"""The one interface to a model at work, and the models behind it."""
