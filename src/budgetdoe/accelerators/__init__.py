"""Searches that narrow or warm-start a formulation, and hand its subproblems to open solvers."""
