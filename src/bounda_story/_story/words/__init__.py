"""Steps, values and the runtime's facts as text."""
