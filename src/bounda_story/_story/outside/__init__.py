"""A reaction's calls, as a story sees them: stubbed services, faults, and pauses between two calls."""
