"""The manual's tables of results, one function for each. make_results.py puts them in the pages."""
