"""`--bounda-suggest`: for each outcome that no story shows, the steps that would, from part of a story that passes."""
