"""A lock for slow imports that are put off until a thread needs them.

Python hands a thread a package that another is still importing, if it asks for a part of it.
"""

import threading

IMPORTING = threading.RLock()
