"""A failing run as source that the user can paste."""
