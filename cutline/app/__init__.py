"""`cutline serve`: the browser app, and the JSON API under it.

Requests run in threads, so what they use is imported at the start: a thread that imports a package
while another is at it can be handed half of it.
"""
