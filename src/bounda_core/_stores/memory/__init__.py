"""A store that lives as long as its object."""
