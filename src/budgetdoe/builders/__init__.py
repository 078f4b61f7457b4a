"""Unsolved cvxpy and Pyomo models, one a file. Scaling and solver calls are in `plumbing/`.

convex.py       relaxed designs, in cvxpy
integer.py      designs in whole runs, in Pyomo
two_level.py    n runs, k of them big, for a line in log compute
free_costs.py   the same line, with every run's cost free
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
