"""From a cohort to the likelihood engine and back: what several methods and wrappers share."""
