"""What is minimised: a linear model, or any finite sum."""
