"""Ten runs of at least 1e17 FLOPs: the best design for the slope, the intercept and a target, under three budgets."""

import math

from budgetdoe import classical

SMALLEST, TARGET = 1e17, 1e23
AIMS = {"slope": None, "intercept": SMALLEST, "at 1e23": TARGET}
BUDGETS = {
    "no run above 1e20": lambda aim: classical.best_under_cap(1e20, 10, smallest=SMALLEST, target=aim),
    "logs add to log 1000": lambda aim: classical.best_under_log_sum(math.log(1000), 10, smallest=SMALLEST),
    "1e21 FLOPs in all": lambda aim: classical.best_under_sum(1e21, 10, smallest=SMALLEST, target=aim),
}

print(f"{'budget':22}{'best for':11}{'variance':>9}  design")
for budget, best in BUDGETS.items():
    for name, aim in AIMS.items():
        design = best(aim)
        variance = design.slope_variance if aim is None else design.variance_at(aim)
        print(f"{budget:22}{name:11}{variance:9.4f}  {design}")
