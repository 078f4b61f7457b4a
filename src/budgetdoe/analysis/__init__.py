"""Questions about designs: what they cost, how good they are, and in which order to run them."""
