"""The effects of the calendar, events and covariates on the target: one regression, and its use in a forecast."""
