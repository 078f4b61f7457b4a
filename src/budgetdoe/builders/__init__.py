"""Designs as cvxpy and Pyomo models, or as parts of your own, and the checked way to solve them.

The mathematics is in `budgetdoe.formulations`. Each file here joins a formulation to a way of solving it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
