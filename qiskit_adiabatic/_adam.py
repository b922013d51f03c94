"""Adam, for the fits whose gradients are noisy or whose paper prescribes it."""

import numpy as np


class Adam:
    """Moves an array in place. The rate falls to zero over the last steps, to end the jitter."""

    def __init__(self, values: np.ndarray, rate: float, num_steps: int, cooling: float) -> None:
        self.values, self.rate, self.num_steps, self.cooling = values, rate, num_steps, cooling
        self.mean, self.square, self.count = np.zeros_like(values), np.zeros_like(values), 0

    def step(self, gradient: np.ndarray) -> None:
        """Take one step against the gradient."""
        self.count += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        rate = self.rate * min(1, (1 - self.count / (self.num_steps + 1)) / self.cooling) ** 2
        rate *= (1 - 0.999**self.count) ** 0.5 / (1 - 0.9**self.count)
        self.values -= rate * self.mean / (np.sqrt(self.square) + 1e-8)
