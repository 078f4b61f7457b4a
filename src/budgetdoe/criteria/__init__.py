"""What a design should make small, one criterion a file.

Each file holds what users declare, such as `DOptimal`, and what that compiles to, such as `Determinant`: the value,
gradient, Hessian, exchange update and bound.
"""
