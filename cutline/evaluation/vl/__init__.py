"""The tasks that judge vision-language models."""
