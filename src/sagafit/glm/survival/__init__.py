"""Cox's partial likelihood, whose risk sets couple the rows. docs/survival.md has the proofs."""
