"""The schema lock: what a domain stores, as a file, and whether stored data survives a change to it."""
