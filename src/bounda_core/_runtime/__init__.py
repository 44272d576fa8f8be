"""What runs a domain."""
