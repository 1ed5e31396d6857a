"""Ready-made params, and the commands that start a workspace from them."""
