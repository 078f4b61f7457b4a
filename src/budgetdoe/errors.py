"""The errors this package raises. Each message names the cause and a remedy."""


class BudgetDoeError(Exception):
    """The base of every error that the package raises on purpose.

    Examples:
        >>> try:
        ...     bd.solve(bd.Problem({"x": [0, 1]}, "x"))  # nothing limits the runs
        ... except bd.BudgetDoeError as error:
        ...     print(type(error).__name__)
        InputError
    """


class InputError(BudgetDoeError, ValueError):
    """An argument or a file is malformed, ambiguous or past a stated limit.

    Examples:
        >>> bd.Problem({"dose": [0, 1]}, "dosage")
        Traceback (most recent call last):
        budgetdoe.errors.InputError: unknown column 'dosage'. Did you mean 'dose'? Choose from: dose.
    """


class NotEstimable(BudgetDoeError):
    """The runs cannot determine what the criterion asks for.

    Examples:
        >>> bd.solve(bd.Problem({"x": [-1, 1]}, "x + x**2", constraints=[bd.RunCount(6)]))
        Traceback (most recent call last):
        budgetdoe.errors.NotEstimable: the candidates determine 2 of 3 parameters (rank 2 of 3): at every one, x**2
        equals Intercept. ...
    """


class Infeasible(BudgetDoeError):
    """No design meets all the constraints.

    Examples:
        >>> limits = [bd.RunCount(10), bd.MaxRepeats(1)]
        >>> bd.solve(bd.Problem({"x": [0, 1]}, "x", constraints=limits))
        Traceback (most recent call last):
        budgetdoe.errors.Infeasible: no design in whole runs meets these constraints together: runs (exactly 10),
        MaxRepeats. Loosen or remove one of them.
    """


class SolverFailed(BudgetDoeError):
    """No answer passed the checks, although none was proved impossible. The message says what to try.

    Examples:
        >>> X, y = [[1, 1], [1, 1.0001]], [0, 1]  # too nearly singular for gradient descent
        >>> bd.selection.ensemble(X, y, prior_sd=1, noise_sd=0, members=1, method="descent")
        Traceback (most recent call last):
        budgetdoe.errors.SolverFailed: gradient descent had not converged ... Use method="exact", or a larger tolerance.
    """
