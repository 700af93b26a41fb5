"""A fleet under random faults, and a checker that knows nothing of how Refit works."""
