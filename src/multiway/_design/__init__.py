"""The samples as a linear operator, for the solvers."""
