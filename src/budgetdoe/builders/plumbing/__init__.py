"""What stands between the models and the solvers: scaling, solver calls, and checks on their answers."""
