"""Chains, the stopping rule, diagnostics and parallel work."""
