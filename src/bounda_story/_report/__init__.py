"""Reports: what the stories show, and what none does."""
