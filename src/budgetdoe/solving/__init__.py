"""Pick a route and drive it."""
