"""A domain's declarations, read and checked into what the runtime looks up."""
