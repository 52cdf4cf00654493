"""Penalties that tie coefficients together, as equal problems whose penalty is separable."""
