"""Methods that are tuned to linear models. No theorem covers them; the duality gap does."""
