"""`cutline train`: from a user's pictures to a workspace with an adapted model."""
