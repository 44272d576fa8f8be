"""The complete search, `exhaust`."""
