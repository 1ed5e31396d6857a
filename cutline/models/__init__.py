"""Networks. They import only the torch stack, so they run on a bare GPU image."""
