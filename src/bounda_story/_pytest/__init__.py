"""The parts of the pytest plugin that every run loads. None of them imports anything heavy."""
