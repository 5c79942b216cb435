"""The in-memory solvers of the linear problem, one to a file."""
