"""The rows of projections: how handlers and queries see them, and their indexes."""
