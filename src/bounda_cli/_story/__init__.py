"""An instance's history as a test."""
