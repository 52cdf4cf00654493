"""Any finite sum: what its owner declares, and the checked calls to its functions."""
