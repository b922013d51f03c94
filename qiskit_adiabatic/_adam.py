"""Adam, for the fits whose gradients are noisy or whose paper prescribes it."""

import numpy as np

# The constants of Kingma and Ba, "Adam: a method for stochastic optimization".
_MEAN_MEMORY = 0.9
_SQUARE_MEMORY = 0.999
_LEAST_SIZE = 1e-8


class Adam:
    """Moves an array in place. The rate falls to zero over the last steps, to end the jitter.

    Args:
        values: The array to move.
        rate: The size of a step.
        num_steps: How many steps will be taken.
        cooling: The share of them over which the rate falls.
    """

    def __init__(self, values: np.ndarray, rate: float, num_steps: int, cooling: float) -> None:
        self.values = values
        self.rate = rate
        self.num_steps = num_steps
        self.cooling = cooling
        self.count = 0
        self._mean = np.zeros_like(values)
        self._square = np.zeros_like(values)

    def step(self, gradient: np.ndarray) -> None:
        """Take one step against the gradient."""
        self.count += 1
        self._mean += (1 - _MEAN_MEMORY) * (gradient - self._mean)
        self._square += (1 - _SQUARE_MEMORY) * (gradient * gradient - self._square)
        share_left = 1 - self.count / (self.num_steps + 1)
        rate = self.rate * min(1, share_left / self.cooling) ** 2
        # Both averages start from zero, and so are too small at first.
        rate *= (1 - _SQUARE_MEMORY**self.count) ** 0.5 / (1 - _MEAN_MEMORY**self.count)
        self.values -= rate * self._mean / (np.sqrt(self._square) + _LEAST_SIZE)
