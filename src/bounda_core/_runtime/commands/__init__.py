"""What a sender can do: have a command decided now, or by a timer."""
