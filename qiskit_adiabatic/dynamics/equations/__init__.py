"""What to integrate. An equation knows nothing of the methods that solve it."""
