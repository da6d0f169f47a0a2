"""Play a recording back, or put its shots through the processor again."""
