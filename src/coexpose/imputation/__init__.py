"""Multiple imputation of non-detects and blanks, and the pooling of the copies' fits."""
