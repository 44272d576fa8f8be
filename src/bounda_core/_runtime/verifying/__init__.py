"""Trying a checkout on a copy of a store: what does not read, raises or differs."""
