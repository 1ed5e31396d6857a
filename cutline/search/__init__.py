"""Any model at work: embed, search, classify and export."""
