"""What has happened in a story, and must be checked or claimed."""
