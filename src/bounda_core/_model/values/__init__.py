"""Users' types and values: describing, comparing, copying and showing them."""
