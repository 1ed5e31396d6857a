"""The page that gathers every feature's section."""
