"""Feature files, whose sentences come from the domain."""
