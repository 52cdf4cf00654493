"""Linear models: `solve(problem, strengths, tol)`."""
