"""The posterior's shape: its coordinates, modes and ridges, and mixtures that stand in for it."""
