"""How many features? In this simulated task 15 are noisy copies of y, and 15 more are pure noise."""

import numpy as np
import pandas as pd

from budgetdoe import plots, selection
from budgetdoe.plots.base import panels

random = np.random.default_rng(1)
y = random.normal(size=1000)
X = random.normal(size=(1000, 30)) + np.outer(y, np.arange(30) < 15)
sizes, prior_sd, noise_sd = range(5, 31, 5), 0.05**0.5, 0.25

rows = []
for size in sizes:
    exact = selection.prequential(X[:, :size], y, prior_sd=prior_sd, noise_sd=noise_sd)
    members = selection.ensemble(X[:, :size], y, prior_sd=prior_sd, noise_sd=noise_sd, members=50)
    sampled = selection.estimate_evidence(members.predictions, y, noise_sd=noise_sd)
    rows.append(
        {
            "log evidence": exact.log_evidence,
            "with the noise integrated out": selection.log_evidence(X[:, :size], y, prior_sd=prior_sd),
            "given the first 100 points": exact.terms[100:].sum(),
            "lower bound L": exact.lower_bound,
            "mean log likelihood": sampled.mean_log.value,
            "log mean likelihood": sampled.log_mean.value,
            "Gaussian fit to the samples": sampled.gaussian.value,
        }
    )
scores = pd.DataFrame(rows, sizes)
print(scores.T.assign(best=scores.idxmax()).round(1).to_string())

figure, (panel,) = panels(size=(6.5, 4.5))
plots.selection.scores(panel, scores, "features used")
plots.save(figure, "feature_count.png")
