"""Fits that are a sequence of smooth ones: a loss with kinks, or with a parameter to estimate."""
