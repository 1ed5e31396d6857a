"""Typed settings, and the profiles that a workspace starts from."""
