"""What users write to declare a domain."""
