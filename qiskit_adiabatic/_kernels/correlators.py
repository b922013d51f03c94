"""Cross spectra of monomials along periodic paths, with one chain in each lane.

The Fourier transform is written out here because the monomials, their transforms and their products
then never leave the cache.
"""

import numpy as np

from . import bare_kernel, inline
from .chain_blocks import in_blocks
from .lanes import aligned_zeros, load, splat, store


def cross_spectra(
    batch: np.ndarray, centre: np.ndarray, width: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return the real parts of the cross spectra of monomials, summed over each chain's paths.

    Args:
        batch: Periodic paths, of shape ``(dim, slices + 1, paths, chains)``.
        centre: With ``width``, it gives the monomials' variables, (x − centre)/width.
        width: The unit of each coordinate.
        factors: For each monomial, an earlier one and the coordinate that multiplies it. They begin
            with the constant and the coordinates.

    Returns:
        Lower triangles, of shape ``(slices // 2 + 1, monomials, monomials, chains)``.
    """
    slices, terms = batch.shape[1] - 1, len(factors)
    roots = np.exp(2j * np.pi * np.arange(slices) / slices)

    def run(block: np.ndarray) -> np.ndarray:
        work = aligned_zeros(terms + 1, 2 * slices)
        sums = aligned_zeros(slices // 2 + 1, terms, terms)
        _add_spectra(block, centre, width, factors, roots, work, sums)
        return sums

    return in_blocks(run, batch)


@inline
def _merge(
    source: np.ndarray, target: np.ndarray, roots: np.ndarray, done: int, radix: int
) -> None:
    """Merge Fourier transforms of length ``done``, ``radix`` at a time (Stockham's scheme)."""
    size = len(roots)
    rest = size // (done * radix)
    for high in range(radix):
        for low in range(done):
            first = (high * done + low) * rest
            for i in range(rest):
                row, angle = 2 * (low * radix * rest + i), 0
                real, imag = load(source, row), load(source, row + 1)
                for _ in range(1, radix):
                    row += 2 * rest
                    angle += first
                    if angle >= size:
                        angle -= size
                    root = roots[np.uintp(angle)]
                    a, b = load(source, row), load(source, row + 1)
                    real = real + root.real * a - root.imag * b
                    imag = imag + root.real * b + root.imag * a
                store(target, 2 * (first + i), real)
                store(target, 2 * (first + i) + 1, imag)


@inline
def _transform(signal: np.ndarray, spare: np.ndarray, roots: np.ndarray) -> None:
    """Replace a signal by its Fourier transform. Each complex number is two rows of lanes."""
    size = len(roots)
    source, target = signal, spare
    done, is_in_spare = 1, False
    while done < size:
        radix = 4 if size // done % 4 == 0 else 2
        while size // done % radix:
            radix += 1
        _merge(source, target, roots, done, radix)
        source, target = target, source
        done *= radix
        is_in_spare = not is_in_spare
    if is_in_spare:
        for row in range(2 * size):
            store(signal, row, load(spare, row))


@inline
def _fill(
    batch: np.ndarray,
    centre: np.ndarray,
    width: np.ndarray,
    factors: np.ndarray,
    path: int,
    work: np.ndarray,
) -> None:
    """Write the value of every monomial at every slice of one path, ready to be transformed.

    A signal is the sequence of one monomial's values along a path. They are real, so two paths
    share each complex signal: an even path fills the real parts, and the next one the imaginary.

    Args:
        batch: Periodic paths, of shape ``(dim, slices + 1, paths, lanes)``.
        centre: With ``width``, it gives the monomials' variables, (x − centre)/width.
        width: The unit of each coordinate.
        factors: A row ``(parent, axis)`` for each monomial, which is the earlier monomial
            ``parent`` times the variable ``axis``. Monomial 0 is the constant 1, and the next
            ``dim`` are the variables themselves; their rows are not read.
        path: Which path to write. The one past the end, which completes the last pair of an odd
            number of paths, is written as zeros.
        work: Receives the signals. Seen as rows of lanes, row ``2 * (monomial * slices + slice)``
            is a real part, and the next row is its imaginary part.
    """
    dim, points, count = batch.shape[:3]
    slices = points - 1  # The last point repeats the first.
    part = path % 2  # 0 for the real parts, and 1 for the imaginary
    present = 1.0 if path < count else 0.0
    source_path = min(path, count - 1)

    # The Fourier transform of the constant 1 is ``slices`` at frequency zero, and 0 elsewhere.
    # That is written in place of its signal, so the caller need not transform it.
    store(work, part, splat(slices * present))
    for axis in range(dim):
        variable = axis + 1  # its number among the monomials
        scale = present / width[axis]
        for i in range(slices):
            x = load(batch, (axis * points + i) * count + source_path)
            store(work, 2 * (variable * slices + i) + part, (x - centre[axis]) * scale)
    for monomial in range(dim + 1, len(factors)):
        parent, axis = factors[monomial]
        variable = axis + 1
        for i in range(slices):
            value = load(work, 2 * (variable * slices + i) + part)
            value *= load(work, 2 * (parent * slices + i) + part)
            store(work, 2 * (monomial * slices + i) + part, value)


@bare_kernel
def _add_spectra(
    batch: np.ndarray,
    centre: np.ndarray,
    width: np.ndarray,
    factors: np.ndarray,
    roots: np.ndarray,
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Two paths make one complex signal, whose mixed terms cancel between the frequencies ±k."""
    slices, terms = len(roots), len(factors)
    for pair in range(0, batch.shape[2], 2):
        for path in range(pair, pair + 2):
            _fill(batch, centre, width, factors, path, work)
        for term in range(1, terms):
            _transform(work[term], work[terms], roots)
        for k in range(slices):
            folded = min(k, slices - k)
            weight = 1.0 if 2 * k % slices == 0 else 0.5
            first = 1 if k else 0  # The constant has no other frequency than zero.
            for i in range(first, terms):
                real = weight * load(work, 2 * (i * slices + k))
                imag = weight * load(work, 2 * (i * slices + k) + 1)
                for j in range(first, i + 1):
                    row, other = (folded * terms + i) * terms + j, 2 * (j * slices + k)
                    product = real * load(work, other) + imag * load(work, other + 1)
                    store(sums, row, load(sums, row) + product)
