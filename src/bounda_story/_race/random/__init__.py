"""The random search of `explore` and `play`."""
