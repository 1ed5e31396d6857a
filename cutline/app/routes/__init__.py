"""The API, by the page that uses it."""
