"""The report's section on vision-language models."""
