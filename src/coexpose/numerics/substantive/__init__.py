"""The outcome's model inside the imputer: the substantive model of Bartlett et al. (2015)."""
