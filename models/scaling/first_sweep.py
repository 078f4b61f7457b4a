"""Plan a first sweep for a 7B model on 2T tokens, in GPU-hours, with a rule of the team's own."""

from budgetdoe import plots, scaling


def gpu_hours(runs):
    return runs["flops"] / (4e14 * 3600)  # 400 TFLOP/s sustained


def half_on_small_models(runs):
    """At least half of the runs fit on one node."""
    return runs.total(where="params <= 410e6") >= 0.5 * runs.total()


plan = scaling.plan(
    budget=2000,
    target=(7e9, 2e12),
    sizes=[70e6, 160e6, 410e6, 1e9, 1.4e9],
    cost=gpu_hours,
    overhead=4,
    constraints=[half_on_small_models],
)
print(plan)
plots.save(plots.scaling.plan(plan), "first_sweep.png")
