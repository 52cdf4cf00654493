"""Runs, inspects and compares methods on any finite sum."""
