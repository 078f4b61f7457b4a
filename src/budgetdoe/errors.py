"""The errors this package raises. Each message names the cause and a remedy."""


class BudgetDoeError(Exception):
    """Base of every error raised on purpose."""


class InputError(BudgetDoeError, ValueError):
    """An argument or a file is malformed, ambiguous or past a stated limit."""


class NotEstimable(BudgetDoeError):
    """The runs cannot determine what the criterion asks for."""


class Infeasible(BudgetDoeError):
    """No design meets all the constraints."""


class SolverFailed(BudgetDoeError):
    """No answer passed the checks, although none was proved impossible."""
