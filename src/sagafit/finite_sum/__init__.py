"""A user's own sum: `minimize`."""
