"""Accelerators that narrow or warm-start the declarative models, and the bounds that check every answer."""
