"""Write simulated_sweep.csv: a small made-up sweep with noise, one diverged run and one that did not finish."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
params = np.repeat([35e6, 60e6, 100e6, 200e6, 350e6, 600e6, 1e9], 5)
tokens = params * np.tile([5, 10, 20, 40, 80], 7)
loss = 1.8 + ((150 / params**0.27) ** 2 + (340 / tokens**0.27) ** 2) ** 0.5  # the coupled law with k = 1/2
loss *= np.exp(0.003 * rng.standard_normal(len(loss)))
loss[16], loss[23] = 7.41, np.nan

runs = pd.DataFrame({"params": params, "tokens": tokens, "flops": 6 * params * tokens, "loss": loss.round(4)})
runs.to_csv("simulated_sweep.csv", index=False, float_format="%.12g")
print(f"wrote {len(runs)} simulated runs to simulated_sweep.csv")
