"""The largest of several sizes with its corners rounded, so that Newton steps apply to E, G and worst cases.

For J sizes a, the soft loss is the least value over v of log v − μ Σ log(1 − aⱼ/v), less a constant. It equals the
greatest value of log(ω · a) + μ Σ log(Jωⱼ) over weights ω that sum to 1. So it lies between the logarithms of the mean
and the maximum, and its tangent is that of the weighted mean ω · a, which bounds the maximum too.
"""

from __future__ import annotations

import math

import numpy as np

from budgetdoe.inputs import Array

MAX_STEPS = 60  # of Newton's method for v, which needs about five


class SoftMaximum:
    """`rates` is the gradient of `loss` in the sizes, and `softening` is how far `loss` lies below log(ω · a)."""

    def __init__(self, sizes: Array, softness: float) -> None:
        self.barrier = softness / len(sizes)  # μ
        largest = sizes.max()
        ratios = sizes / largest
        shortfalls = 1 - ratios
        excess = self.barrier  # v / largest - 1
        for _ in range(MAX_STEPS):  # Σ aⱼ / (v - aⱼ) = 1/μ. The reciprocal of the left side is concave in v.
            terms = ratios / (excess + shortfalls)
            total = terms.sum()
            step = total * (self.barrier * total - 1) / (terms @ (1 / (excess + shortfalls)))
            excess += step
            if step <= 1e-14 * excess:
                break
        weights = 1 / (excess + shortfalls)
        weights /= weights.sum()
        mean = weights @ sizes
        self.rates = weights / mean
        self.softening = -self.barrier * np.log(len(sizes) * weights).sum()
        self.loss = math.log(mean) - self.softening
        self._stiffness = self.rates @ self.rates - self.barrier * (1 + softness) / (largest * (1 + excess)) ** 2

    def curvature(self, slopes: Array, products: Array | None = None, among: Array | slice = slice(None)) -> Array:
        """What the Hessian has besides Σ rateⱼ × (the Hessian of aⱼ). Column j of `slopes` is rateⱼ × ∇aⱼ.

        `products` replaces slopes @ slopesᵀ where the sizes are eigenvalues, whose directions turn. It is overwritten.
        `among` says which sizes the columns stand for, if not all.
        """
        hessian = slopes @ slopes.T if products is None else products
        pull = slopes @ self.rates[among]
        hessian -= np.outer(pull, pull / self._stiffness)
        hessian /= self.barrier
        return hessian
