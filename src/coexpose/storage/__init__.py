"""Records on disk: saved fits and checkpoints."""
