"""Ways to draw from a posterior."""
