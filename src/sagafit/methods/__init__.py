"""Methods create a state and advance it. The loop in `solve` decides when to stop."""
