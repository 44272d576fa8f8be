"""Mutation: rerunning a green run's stories against small changes to the domain, to see which go unnoticed."""
