"""OpenTelemetry. Nothing here is imported until the program has imported an SDK."""
