"""Workspaces, and the stage graph that their params imply."""
