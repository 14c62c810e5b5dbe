"""Approximation that checks itself: ever better approximations are run until two of them agree."""
