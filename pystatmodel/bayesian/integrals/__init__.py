"""Ways to integrate a posterior, for the evidence."""
