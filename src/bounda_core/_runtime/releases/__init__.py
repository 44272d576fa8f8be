"""What a store knows of the releases that have opened it, and what follows from that for this one."""
