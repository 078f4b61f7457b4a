"""Checked calls to HiGHS, Clarabel and SCIP, on scaled copies of a model."""
