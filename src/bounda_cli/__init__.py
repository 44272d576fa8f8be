"""The `bounda` command, for whoever operates an app. It exports nothing: the command line is its interface."""

__all__: list[str] = []
