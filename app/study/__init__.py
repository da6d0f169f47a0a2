"""Making, training on and scoring labelled data."""
