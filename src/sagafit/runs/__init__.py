"""Results, history, checkpoints and progress."""
