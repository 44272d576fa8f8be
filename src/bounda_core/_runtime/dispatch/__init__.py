"""Giving events to subscribers, and firing timers. Start at `dispatcher.py`."""
