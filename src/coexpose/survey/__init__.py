"""Survey designs for the Bayesian methods. The others linearise: see `data.linearisation`."""
