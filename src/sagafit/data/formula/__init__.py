"""Formulas. formulaic splits one into terms; their factors are computed here, and never run."""
