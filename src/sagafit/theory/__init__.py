"""What may be claimed of a run. This package needs the standard library alone."""
