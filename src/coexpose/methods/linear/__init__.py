"""The parametric counterpart of the mixture methods, for every kind of outcome."""
