"""The trace-inverse semidefinite program, as built and as written by hand. Both give the textbook design ¼, ½, ¼."""

import cvxpy as cp
import numpy as np

import budgetdoe as bd

rows = np.vander(np.linspace(-1, 1, 5), 3)
built = bd.builders.cvxpy_model(bd.Problem(rows, criterion="A", constraints=[bd.RunCount(1)]))
print(f"built:   variance {built.problem.solve(cp.CLARABEL):.4f}, weights {built.counts.value.round(3) + 0}")

# By Schur's complement, the block matrix is semidefinite exactly when the covariance is at least M⁻¹.
weights = cp.Variable(5, nonneg=True)
covariance = cp.Variable((3, 3), symmetric=True)
information = rows.T @ cp.diag(weights) @ rows
constraints = [cp.sum(weights) == 1, cp.bmat([[information, np.eye(3)], [np.eye(3), covariance]]) >> 0]
by_hand = cp.Problem(cp.Minimize(cp.trace(covariance)), constraints)
print(f"by hand: variance {by_hand.solve(cp.CLARABEL):.4f}, weights {weights.value.round(3) + 0}")
