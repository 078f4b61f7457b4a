"""Designs inside a host: a model of the user's own, with its own variables, constraints and objective.

host.py        the host as arrays, and the best checked answer to it
stage.py       the host under a ceiling on its objective, with every count limited
projection.py  what the host asks of one design, as an ordinary problem for the accelerators
links.py       the host's binaries as that problem's indicators
lifting.py     the host's schedule as its candidates
completion.py  values for the host's other variables that suit given designs
neighbours.py  better designs one move away, chosen by the host itself
conic.py       fractions of runs and nonlinear constraints, on Clarabel
answers.py     checked answers from those three
projected.py   the accelerators on projected problems
search.py      the loop that joins these to outer approximation
solve.py       ceilings, and the reason when there is no answer
"""
