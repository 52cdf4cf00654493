"""Standard errors, and the summary."""
