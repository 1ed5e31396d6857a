"""Ma et al.'s vision-language models, with their regions and tasks."""
