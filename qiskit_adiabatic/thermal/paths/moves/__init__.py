"""The Markov moves of paths: one kind for each way in which a potential can be evaluated."""
