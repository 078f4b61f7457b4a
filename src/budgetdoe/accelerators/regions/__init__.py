"""Moves through a continuous region, or a grid too large to list."""
