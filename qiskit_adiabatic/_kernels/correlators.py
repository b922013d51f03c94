"""Cross spectra of monomials along periodic paths, with one chain in each lane."""

import numpy as np

from . import inline, kernel
from .lanes import load, splat, store


@inline
def _stage(
    source: np.ndarray, target: np.ndarray, roots: np.ndarray, done: int, radix: int
) -> None:
    """Merge Fourier transforms of length ``done``, ``radix`` at a time (Stockham's scheme).

    Each complex number is two rows of lanes.
    """
    size = len(roots)
    rest = size // (done * radix)
    for high in range(radix):
        for low in range(done):
            first = (high * done + low) * rest
            for i in range(rest):
                row, angle = 2 * (low * radix * rest + i), 0
                real, imag = load(source, row), load(source, row + 1)
                for _ in range(1, radix):
                    row, angle = row + 2 * rest, angle + first
                    angle -= size * (angle >= size)
                    root, a, b = roots[np.uintp(angle)], load(source, row), load(source, row + 1)
                    real = real + root.real * a - root.imag * b
                    imag = imag + root.real * b + root.imag * a
                store(target, 2 * (first + i), real)
                store(target, 2 * (first + i) + 1, imag)


@kernel
def add_spectra(
    batch: np.ndarray, factors: np.ndarray, roots: np.ndarray, work: np.ndarray, sums: np.ndarray
) -> None:
    """Add the paths' cross spectra to the lower triangles of ``sums[frequency]``.

    Two paths make one complex signal, whose mixed terms cancel between the frequencies ±k.

    Args:
        batch: Paths, of shape ``(dim, slices + 1, paths, WIDTH)``.
        factors: For each monomial, an earlier one and the coordinate that multiplies it. They begin
            with the constant and the coordinates.
        roots: The ``slices`` roots of unity.
        work: Zeros of shape ``(len(factors) + 1, 2 * slices, WIDTH)``.
        sums: Shape ``(slices // 2 + 1, len(factors), len(factors), WIDTH)``.
    """
    points, count = batch.shape[1:3]
    slices, terms = points - 1, len(factors)
    for pair in range(0, count, 2):
        for half in range(2):
            present = int(pair + half < count)
            store(work, half, splat(slices * present))
            for term in range(1, terms):
                parent, axis = factors[term]
                for i in range(slices):
                    if parent:
                        x = load(work, 2 * ((axis + 1) * slices + i) + half)
                        x *= load(work, 2 * (parent * slices + i) + half)
                    else:
                        x = load(batch, (axis * points + i) * count + pair + half * present)
                    store(work, 2 * (term * slices + i) + half, x * present)
        for term in range(1, terms):
            source, target, done, stages = work[term], work[terms], 1, 0
            while done < slices:
                radix = 4 if slices // done % 4 == 0 else 2
                while slices // done % radix:
                    radix += 1
                _stage(source, target, roots, done, radix)
                source, target, done = target, source, done * radix
                stages += 1
            for i in range(2 * slices * (stages % 2)):
                store(target, i, load(source, i))
        for k in range(slices):
            folded = min(k, slices - k)
            weight = 1.0 if 2 * k % slices == 0 else 0.5
            for i in range(k > 0, terms):
                real = weight * load(work, 2 * (i * slices + k))
                imag = weight * load(work, 2 * (i * slices + k) + 1)
                for j in range(k > 0, i + 1):
                    row, other = (folded * terms + i) * terms + j, 2 * (j * slices + k)
                    product = real * load(work, other) + imag * load(work, other + 1)
                    store(sums, row, load(sums, row) + product)
