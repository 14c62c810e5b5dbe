"""The sparse frontier: only the likeliest joint states are kept, and their successors are made as they are reached."""
