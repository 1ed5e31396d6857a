"""The collection: pictures, their fields and vectors, and the work that users do on them."""
