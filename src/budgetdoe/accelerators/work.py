"""How searches account for their work."""

from __future__ import annotations


class Wait(float):
    """Yielded by a prover whose next step will take this long. It is resumed once its share covers that."""
