"""Checks, targets and frames: whatever the user has becomes a `Matrix`, once."""
