"""Fast, certified margin learning, from a raw file to a decision."""
