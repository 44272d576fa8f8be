"""What the steps do, besides those of `stage.py` and `outside/`."""
