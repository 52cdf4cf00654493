"""Races against other libraries. docs/benchmarks.md gives the method."""
