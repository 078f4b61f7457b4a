"""The best design by listing them all, for problems whose information a test works out by itself."""

import itertools

import numpy as np


def log_det(information):
    sign, value = np.linalg.slogdet(information)
    return value if sign > 0 and np.linalg.matrix_rank(information) == len(information) else -np.inf


def value(information, criterion):
    """Higher is better: log det, or minus the summed variance."""
    if criterion == "D" or log_det(information) == -np.inf:
        return log_det(information)
    return -np.trace(np.linalg.inv(information))


def best(information, candidates, runs, criterion="D", *, repeats=True, allowed=lambda chosen: True):
    """As `Design.value`. `information` maps a list of candidates to its matrix."""
    choose = itertools.combinations_with_replacement if repeats else itertools.combinations
    designs = filter(allowed, map(list, choose(range(candidates), runs)))
    found = max(value(information(chosen), criterion) for chosen in designs)
    return found if criterion == "D" else -found
