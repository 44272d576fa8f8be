"""Opening a store, watching it and mending it."""
