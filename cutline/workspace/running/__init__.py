"""Running stages: side by side, on several ranks, and through a shared cache."""
