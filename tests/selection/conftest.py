import numpy as np
import pytest


@pytest.fixture
def check():
    """X, y and the prior and noise of a case whose evidence and bounds were computed independently."""
    random = np.random.default_rng(0)
    y = random.normal(size=60)
    return y[:, None] + random.normal(size=(60, 15)), y, {"prior_sd": 1 / 15, "noise_sd": 15**-0.5}
