"""Grids, folds, scores and leave-one-out."""
