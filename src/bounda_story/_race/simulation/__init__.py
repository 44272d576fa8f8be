"""Simulations: races whose commands, values and faults are made up."""
