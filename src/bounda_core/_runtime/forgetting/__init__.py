"""Erasing a subject's marked fields, wherever the store has them.

`subjects.py` is what every write does for that, `forget.py` is the operation, and `erasure.py` is one write of it.
`contents.py` reads and rewrites each kind of record, and `copies.py` searches for what was copied out of its field.
"""
