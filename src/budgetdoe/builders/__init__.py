"""Unsolved cvxpy and Pyomo models. Start at `convex.py` (relaxed designs) and `integer.py` (whole runs)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
