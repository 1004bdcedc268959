"""The simulation lab: which method works on these exposures."""
