"""The random search of `explore`, `play` and simulations."""
