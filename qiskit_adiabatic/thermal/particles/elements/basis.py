"""Legendre's polynomials on a chain of intervals: an orthonormal basis that allows kinks."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.polynomial import legendre

from ..matrices import Field, panels

_VALUES_AT_ONCE = 2**21


def polynomials(t: np.ndarray, degree: int) -> np.ndarray:
    """Return Legendre's polynomials, normalised on (−1, 1), along a new last axis."""
    return legendre.legvander(t, degree) * np.sqrt(np.arange(degree + 1) + 0.5)


def differentiation(degree: int) -> np.ndarray:
    """Return the matrix that turns coefficients of :func:`polynomials` into their derivative's."""
    n = np.arange(degree + 1)
    steps = n - n[:, None]
    return np.sqrt(np.outer(2 * n + 1, 2 * n + 1)) * ((steps > 0) & (steps % 2 == 1))


@dataclass(frozen=True, eq=False, repr=False)
class ElementBasis:
    """The polynomials up to some degree on each of a chain of intervals, and zero elsewhere.

    The functions are listed element by element. The states of a fit are continuous sums of them.

    Attributes:
        edges: The ascending ends of the elements.
        degree: The highest degree.
        is_ring: Whether the functions repeat beyond the edges.
    """

    dim: ClassVar[int] = 1

    edges: np.ndarray
    degree: int
    is_ring: bool

    def __post_init__(self) -> None:
        self.edges.flags.writeable = False

    @property
    def periodic(self) -> np.ndarray:
        """Whether each coordinate is a ring."""
        return np.array([self.is_ring])

    @property
    def support(self) -> np.ndarray:
        """The lower and upper corners of a box outside which the functions vanish or repeat."""
        return self.edges[[0, -1], None]

    def wrap(self, x: np.ndarray) -> np.ndarray:
        """Return positions brought between the edges, if this is a ring."""
        start, end = self.edges[0], self.edges[-1]
        return start + (x - start) % (end - start) if self.is_ring else x

    def by_element(self, coefficients: np.ndarray) -> np.ndarray:
        """Return columns of coefficients with the shape ``(elements, degree + 1, columns)``."""
        return coefficients.reshape(len(self.edges) - 1, self.degree + 1, -1)

    def _locate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the element that holds each position, and its functions there."""
        elements = np.searchsorted(self.edges[1:-1], x)
        starts = self.edges[elements]
        halves = np.diff(self.edges)[elements] / 2
        values = polynomials(np.clip((x - starts) / halves - 1, -1, 1), self.degree)
        inside = (self.edges[0] <= x) & (x <= self.edges[-1])
        return elements, values * (inside / np.sqrt(halves))[..., None]

    def superpose(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the sums of functions with each column's coefficients, one row for each point."""
        blocks = self.by_element(coefficients)
        sums = []
        for part in np.array_split(points, 1 + len(points) * blocks[0].size // _VALUES_AT_ONCE):
            elements, values = self._locate(self.wrap(part[:, 0]))
            sums.append((values[:, None] @ blocks[elements])[:, 0])
        return np.concatenate(sums)

    def multiply(self, field: Field, coefficients: np.ndarray) -> np.ndarray:
        """Return the coefficients of some states times a function, which may have steps."""
        nodes, weights = panels(lambda x: field(x[..., None]), self.edges)
        weighted = weights * field(nodes[..., None])
        blocks = self.by_element(coefficients)
        images = np.zeros(blocks.shape, weighted.dtype)
        # The states are summed first: they vanish at a wall, where the function may have a pole.
        num_parts = 1 + nodes.size * blocks.shape[-1] // _VALUES_AT_ONCE
        for part in np.array_split(np.arange(len(nodes)), num_parts):
            elements, values = self._locate(nodes[part])
            owners = elements[:, nodes.shape[1] // 2]
            products = weighted[part, :, None] * (values @ blocks[owners])
            np.add.at(images, owners, values.mT @ products)
        return images.reshape(coefficients.shape)

    def differentiate(self, coefficients: np.ndarray, adjoint: bool = False) -> np.ndarray:
        """Return the coefficients of the derivatives of some states, or apply the transpose."""
        matrix = differentiation(self.degree)
        slopes = (matrix.T if adjoint else matrix) @ self.by_element(coefficients)
        return (slopes * (2 / np.diff(self.edges))[:, None, None]).reshape(coefficients.shape)

    def quadrature(self, other_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return points and volumes for these functions times others with kinks at other edges."""
        edges = np.union1d(self.edges, self.wrap(other_edges).clip(*self.edges[[0, -1]]))
        nodes, weights = legendre.leggauss(3 * self.degree)
        halves = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + halves * (nodes + 1)).reshape(-1, 1), (halves * weights).ravel()

    def __repr__(self) -> str:
        return f"ElementBasis({len(self.edges) - 1} elements of degree {self.degree})"

    def _to_record(self) -> dict[str, Any]:
        return {"edges": self.edges, "degree": self.degree, "is_ring": self.is_ring}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**record)
