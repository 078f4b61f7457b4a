"""The cvxpy and Pyomo forms of a design problem, written as the mathematics. They know nothing of any search."""
