"""Captioned pictures from sites, saved pages, PDFs and lists of addresses."""
