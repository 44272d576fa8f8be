"""Races: searches for the order of moves that nobody wrote."""
