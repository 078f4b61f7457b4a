"""A criterion of one's own: R-optimality, the volume of the box that the separate confidence intervals make."""

import numpy as np

import budgetdoe as bd


class ROptimal(bd.CustomCriterion):
    meaning = "geometric mean of the variances"

    def size(self, covariance):
        return np.exp(np.log(covariance.diagonal()).mean())

    def gradient(self, covariance):
        return np.diag(self.size(covariance) / covariance.diagonal() / len(covariance))


loads = bd.grid(load=np.linspace(0, 10, 21))
loads["cost"] = 1 + loads.load / 5
print(bd.solve(bd.Problem(loads, "1 + load + load**2", criterion=ROptimal(), constraints=[bd.Budget("cost", 30)])))
