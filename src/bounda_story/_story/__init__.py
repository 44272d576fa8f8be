"""Stories: steps that run at once and check exactly."""
