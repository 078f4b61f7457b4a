"""Choose a prior variance, and the frequency of random features, by the evidence and its bounds. Data are simulated."""

import numpy as np
import pandas as pd

from budgetdoe import plots, selection
from budgetdoe.plots.base import panels

random = np.random.default_rng(0)


def score(X, y, prior_sd, noise_sd):
    exact = selection.prequential(X, y, prior_sd=prior_sd, noise_sd=noise_sd)
    sampled = selection.estimate_evidence(exact.sample(50), y, noise_sd=noise_sd)
    return {
        "log evidence": exact.log_evidence,
        "lower bound L": exact.lower_bound,
        "log mean likelihood": sampled.log_mean.value,
        "Gaussian fit to the samples": sampled.gaussian.value,
    }


# The weights have variance 0.1. L charges a model for all its early uncertainty, so it prefers too narrow a prior.
X = random.normal(size=(300, 20))
y = X @ random.normal(scale=0.1**0.5, size=20) + random.normal(size=300)
variances = np.geomspace(1e-3, 10, 13)
by_variance = pd.DataFrame([score(X, y, variance**0.5, 1.0) for variance in variances], variances)
print(f"type-II maximum likelihood gives a prior variance of {selection.maximise_evidence(X, y).prior_sd ** 2:.3f}")

# Random Fourier features approximate a Gaussian kernel whose length scale is 1 / frequency.
x = random.uniform(-2, 2, 200)
y = np.sin(4 * x) + 0.3 * random.normal(size=200)
directions, phases, frequencies = random.normal(size=60), random.uniform(0, 2 * np.pi, 60), np.geomspace(0.25, 32, 15)
features = [np.cos(frequency * np.outer(x, directions) + phases) / 30**0.5 for frequency in frequencies]
by_frequency = pd.DataFrame([score(X, y, 1.0, 0.3) for X in features], frequencies)

tables = {"prior variance": by_variance, "frequency of the random features": by_frequency}
print(pd.DataFrame({name: table.idxmax() for name, table in tables.items()}).round(3).to_string())
figure, axes = panels(2)
for panel, (name, table) in zip(axes, tables.items(), strict=True):
    plots.selection.scores(panel, table, name)
    panel.set_xscale("log")
plots.save(figure, "hyperparameters.png")
