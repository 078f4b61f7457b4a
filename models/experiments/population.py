"""When to take 8 blood samples from each of 32 subjects after a dose of warfarin.

The model is that of Nyberg et al. (Br. J. Clin. Pharmacol., 2014), with the values of PopED's example.
"""

import budgetdoe as bd

oral = bd.Nonlinear("dose*ka/(v*ka - cl) * (exp(-cl/v*t) - exp(-ka*t))", {"cl": 0.15, "v": 8, "ka": 1})
group = bd.Population(oral, {"cl": 0.07, "v": 0.02, "ka": 0.6}, additive=0.25, proportional=0.01, subjects=32)

initial = {f"t_{number}": hours for number, hours in enumerate([0.5, 1, 2, 6, 24, 36, 72, 120], 1)} | {"dose": 70}
print(f"initial design: {bd.evaluate(bd.Problem(initial, group, criterion='D'), [1]).value:.3f}")

for dose in ([70], (0.01, 100)):
    schedules = bd.Sets(8, t=(0.01, 120), shared={"dose": dose})
    design = bd.solve(bd.Problem(schedules, group, criterion="D", constraints=[bd.RunCount(1)]))
    print(f"\nbest schedule: {design.value:.3f}\n{design.runs.round(2).to_string(index=False)}")
