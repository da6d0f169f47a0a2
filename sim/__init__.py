"""A stand-in for the world: tissue, light, heat, sound and instruments."""
