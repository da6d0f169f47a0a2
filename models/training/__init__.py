"""Everything that needs the train extra."""
