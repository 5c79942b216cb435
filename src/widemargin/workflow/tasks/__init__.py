"""What a target can be: one of some classes, any number of topics, or a quantity."""
