"""Fits and certifies linear models."""
