"""Several methods on one study: side by side, scored in held-out rows, and blended."""
