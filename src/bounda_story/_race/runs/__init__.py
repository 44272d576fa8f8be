"""One run of a race: making its moves, judging it, and playing it again."""
