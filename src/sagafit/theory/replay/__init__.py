"""Replays a run on quadratics in exact fractions, step by step."""
