"""Standard errors, intervals and tests, and the summary."""
