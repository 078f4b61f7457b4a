"""Does the sum over early training losses predict the final test loss? Ten small networks on scikit-learn's digits."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from budgetdoe import plots, selection
from budgetdoe.plots.base import panels

EARLY, EPOCHS = 3, 30
images, digits = load_digits(return_X_y=True)
train, test, train_digits, test_digits = train_test_split(images / 16, digits, test_size=0.4, random_state=0)
architectures = [((4,), "relu"), ((16,), "relu"), ((64,), "relu"), ((8, 8), "relu"), ((32, 32), "relu")]
architectures += [((16, 16, 16), "relu"), ((8,), "tanh"), ((32,), "tanh"), ((32,), "logistic"), ((32, 32), "logistic")]

results = {}
for layers, activation in architectures:
    network = MLPClassifier(layers, activation, alpha=0, batch_size=64, learning_rate_init=2e-3, random_state=0)
    speed = selection.TrainingSpeed()
    for epoch in range(1, EPOCHS + 1):
        network.partial_fit(train, train_digits, classes=np.arange(10))
        speed.add(network.loss_)  # the mean of the epoch's minibatch losses
        speed.end_epoch()
        if epoch == EARLY:
            early = speed.total
    results[f"{'-'.join(map(str, layers))} {activation}"] = early, log_loss(test_digits, network.predict_proba(test))

across, up = f"sum over training losses, first {EARLY} epochs", f"test loss after {EPOCHS} epochs"
table = pd.DataFrame(results, [across, up]).T.sort_values(across)
correlation = table.corr("spearman").iloc[0, 1]
print(f"{table.round(3).to_string()}\nrank correlation {correlation:.2f}")

figure, (panel,) = panels(size=(6.5, 4.5))
for marker, (name, point) in zip("os^vDPX<>*", table.iterrows(), strict=True):
    panel.plot(*point, marker, label=name)
panel.legend(title="hidden layers", frameon=False, fontsize="small")
panel.set(xlabel=across, ylabel=up, title=f"Rank correlation {correlation:.2f}")
plots.save(figure, "digits_networks.png")
