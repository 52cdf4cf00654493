"""scikit-learn's linear models, on sagafit's solvers."""
