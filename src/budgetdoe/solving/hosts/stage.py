"""A host under a ceiling on its objective, with the parts' own constraints added and every count limited."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators.tangents import Place
from budgetdoe.backends.cone_cuts import with_first_cuts
from budgetdoe.backends.highs import Limits
from budgetdoe.backends.matrix_form import MatrixForm, placed
from budgetdoe.backends.mixed_integer import chosen_solver, solve_checked
from budgetdoe.errors import Infeasible, InputError
from budgetdoe.formulations.pyomo_design import rules_as_arrays
from budgetdoe.formulations.rows import usual_counts
from budgetdoe.inputs import Array
from budgetdoe.solving.hosts.host import Host
from budgetdoe.solving.hosts.projection import Projection

TOTAL_SLACK = 1.001  # on a limit that a linear program finds for all the runs together


class Unlimited(InputError):
    """Nothing limits the runs of a design."""


class Stage:
    """`form` is the host with every linear constraint. Each of `places` has its problem as the host restricts it.

    Raises `Infeasible` or `NotEstimable` if there is plainly no answer below the ceiling, and `Unlimited`.
    """

    def __init__(self, host: Host, ceiling: float, solver: str | None) -> None:
        self.host = host
        self.ceiling = ceiling
        self.solver = chosen_solver(host.form, solver)
        limited = self._limited(with_own_rules(host, host.form))
        self.projection = Projection(host, limited.least, limited.most)
        self.places = []
        form = host.form
        for part in host.parts:
            if (demands := self.projection.demands(part, ceiling)) is None:
                raise _no_room()
            compiled = demands.compiled(part)
            self.places.append(Place(compiled, np.arange(len(part.counts)), part.counts, part.variance))
            least, most = compiled.polytope.least, compiled.polytope.most
            form = form.changed_at(part.counts, least=least, most=most, units=usual_counts(most))
            form = form.changed_at(part.variance, units=math.exp(compiled.criterion.typical_loss()))
        self.form = with_own_rules(host, form)

    def under(self, form: MatrixForm, ceiling: float) -> MatrixForm:
        return form.with_rows(form.costs[None], upper=ceiling - form.offset) if ceiling < math.inf else form

    def _limited(self, form: MatrixForm) -> MatrixForm:
        """With the limits that the rows imply: each row alone, and if that is not enough, all of them together."""
        form = self.under(form, self.ceiling).with_implied_limits()
        if (form.least > form.most).any():
            raise _no_room()
        for part in self.host.parts:
            if len(free := part.counts[form.most[part.counts] == math.inf]):
                total = replace(form.relaxed(), costs=-np.bincount(free, minlength=form.width).astype(float), offset=0)
                most = -least_objective(total, self.solver) * TOTAL_SLACK
                if most == -math.inf:
                    raise _no_room()
                if most == math.inf:
                    raise Unlimited(_unlimited(part.counts, free))
                form = form.changed_at(free, most=math.floor(most) if part.integer else most)
        return form


def with_own_rules(host: Host, form: MatrixForm) -> MatrixForm:
    """`form` with the constraints of each part's problem, written for the limits that its counts now have.

    Its cones get their first cuts.
    """
    form = with_first_cuts(form)
    for part in host.parts:
        polytope = part.compiled.polytope
        least = np.maximum(form.least[part.counts], polytope.least)
        most = np.minimum(form.most[part.counts], polytope.most)
        own = rules_as_arrays(part.compiled.problem.constraint_set, least, most, integer=part.integer)
        matrix = placed(own.matrix, np.append(part.counts, part.used), form.width)
        form = form.with_rows(matrix, own.lower, own.upper, own.names).changed_at(part.counts, least=least, most=most)
        if np.isnan(form.units[part.counts]).all():
            form = form.changed_at(part.counts, units=usual_counts(most))
    return form


def least_objective(form: MatrixForm, solver: str | None) -> float:
    """A bound on the objective of a form without integers. It is infinite if there is no feasible point."""
    if form.cones:
        from budgetdoe.solving.hosts.conic import with_cone_cuts

        form = with_cone_cuts(form)
    return solve_checked(form, Limits(), solver=solver if form.curves else None).bound


def _no_room() -> Infeasible:
    return Infeasible("the model's constraints cannot hold together. Loosen or remove one of them.")


def _unlimited(counts: Array, free: Array) -> str:
    first = int(np.flatnonzero(counts == free[0])[0])
    which = "the number of runs" if len(free) == len(counts) else f"the runs of candidate {first}"
    return (
        f"there is no limit on {which} of a design in the model. "
        "Add a constraint such as a budget, or give the runs a cost in the objective."
    )
