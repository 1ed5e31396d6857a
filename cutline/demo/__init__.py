"""The built-in synthetic data."""
