"""Unpenalised models with thousands of levels, whose Hessian is sparse but for a few columns."""
