"""One step in the matrix of a function on a product grid: the sum over one coordinate."""

from functools import partial

from . import kernel


@partial(kernel, fastmath={"contract", "reassoc"})
def sum_over_axis(pairs, heads, matrices, tails, out):  # type: ignore[no-untyped-def]
    """Set out[r, c, l] = Σ_q pairs[heads[r], heads[c], q] matrices[tails[r], tails[c], l, q].

    Both inputs are symmetric in their first two axes, and so is the result.
    """
    for r in range(len(heads)):
        for c in range(r + 1):
            head, tail = (heads[r], heads[c]), (tails[r], tails[c])
            for line in range(matrices.shape[2]):
                total = 0.0
                for q in range(matrices.shape[3]):
                    total += pairs[head[0], head[1], q] * matrices[tail[0], tail[1], line, q]
                out[r, c, line] = total
                out[c, r, line] = total
