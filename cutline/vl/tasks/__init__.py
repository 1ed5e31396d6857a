"""The downstream tasks of vision-language models, one per file."""
