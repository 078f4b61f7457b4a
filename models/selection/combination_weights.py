"""Regress y on six models' sampled predictions. Of the simulated features, the first 15 are informative.

Samples drawn as the models learn reward the model that learns fastest. Posterior samples reward overfitting, and
prior samples say nothing.
"""

import numpy as np
import pandas as pd

from budgetdoe import plots, selection
from budgetdoe.plots.base import panels

random = np.random.default_rng(1)
y = random.normal(size=1000)
X = random.normal(size=(1000, 30)) + np.outer(y, np.arange(30) < 15)
sizes = range(5, 31, 5)

figure, axes = panels(3, size=(3.8, 3.4))
for panel, sampling in zip(axes, ["concurrent", "posterior", "prior"], strict=True):
    models = [selection.predictions(X[:, :k], y, prior_sd=0.05**0.5, noise_sd=0.25, sampling=sampling) for k in sizes]
    samples = [model.sample(50, seed=seed) for seed, model in enumerate(models, 10)]
    closed, online = selection.combine(models, y), selection.combine_online(samples, y)
    weights = pd.DataFrame({"closed form": closed.weights, "trained online": online.weights}, sizes)
    print(f"{sampling} sampling\n{weights.T.round(3).to_string()}\n")
    for shift, name in zip((-1, 1), weights, strict=True):
        panel.bar(weights.index + shift, weights[name], width=2, label=name)
    panel.set(title=f"{sampling} sampling", xlabel="features used", xticks=sizes, ylabel="weight", ylim=(-0.05, 0.45))
axes[-1].legend(frameon=False)
plots.save(figure, "combination_weights.png")
