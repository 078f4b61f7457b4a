"""The unit-norm optima as semidefinite programs over the information M = XᵀX, of which unit rows fix only the trace."""

import cvxpy as cp
import numpy as np

import budgetdoe as bd
from budgetdoe.classical import query_design


def least_variance(targets, runs, *, axes=False):
    """Minimise tr(KᵀM⁻¹K). By Schur's complement, the block matrix is semidefinite when covariance ⪰ KᵀM⁻¹K."""
    size, count = targets.shape
    information = cp.diag(cp.Variable(size)) if axes else cp.Variable((size, size), symmetric=True)
    covariance = cp.Variable((count, count), symmetric=True)
    constraints = [cp.trace(information) == runs, cp.bmat([[information, targets], [targets.T, covariance]]) >> 0]
    return cp.Problem(cp.Minimize(cp.trace(covariance)), constraints).solve(solver=cp.CLARABEL)


query = np.array([3.0, 4.0])
results = {
    "all of 4 weights": (least_variance(np.eye(4), 10), bd.Posterior(bd.tight_frame(10, 4)).expected_error().total),
    "the query (3, 4)": (least_variance(query[:, None], 10), query_design(query, 10).variance),
    "the same, on the axes": (
        least_variance(query[:, None], 10, axes=True),
        query_design(query, 10, axes=True, integer=False).variance,
    ),
}
print(f"{'variance with 10 runs':24}{'SDP':>8}{'closed form':>13}")
for name, (solved, closed) in results.items():
    print(f"{name:24}{solved:8.4f}{closed:13.4f}")
