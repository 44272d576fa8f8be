"""Example domains, each with its stories, races and feature files."""
