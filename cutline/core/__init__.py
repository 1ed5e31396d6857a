"""What every feature builds on: errors, settings, stages, artifacts and results."""
