"""The duality gap, with all rounding charged to it. docs/certificate.md has the mathematics."""
