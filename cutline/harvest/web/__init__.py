"""The crawler, and the pictures and captions of a web page."""
