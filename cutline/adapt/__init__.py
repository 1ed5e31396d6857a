"""The default model: a pretrained dual encoder, fitted to one corpus."""
