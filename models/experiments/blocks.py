"""A response surface run over four days, five runs a day, when each day shifts the yield by an unknown amount."""

import budgetdoe as bd

days = bd.Blocks("quadratic(acid, heat, time)", by="day")
candidates = bd.grid(day=[1, 2, 3, 4], acid=[-1, 0, 1], heat=[-1, 0, 1], time=[-1, 0, 1])
print(bd.solve(bd.Problem(candidates, days, criterion="D", constraints=[days.size(5)]), effort=0.3))
