"""Priors: their densities, their quantiles, and those that are known only up to a factor."""
