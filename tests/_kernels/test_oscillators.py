import numpy as np

from qiskit_adiabatic._kernels import oscillators
from qiskit_adiabatic.thermal.fields.polynomial import Polynomial
from qiskit_adiabatic.thermal.fields.products import ProductOperator, keys_of
from tests.thermal.fields.random_fields import product_matrix

TERMS = {(): 0.3, (1,): 0.2, (0, 1): -0.4, (0, 0, 1): 0.7, (0, 0, 1, 1): 0.1, (1,) * 4: 0.5}
OPERATOR = ProductOperator.build(Polynomial.from_terms(TERMS, 2, "terms"), np.array([1.0, 2.5]))
PRODUCTS = np.indices((10, 10)).reshape(2, -1).T.astype(np.uint8)
MATRIX = product_matrix(TERMS, 2, 10).toarray() + np.diag((PRODUCTS + 0.5) @ [1.0, 2.5])


def test_rows_match_kronecker_products():
    np.testing.assert_allclose(OPERATOR.lower_rows(PRODUCTS).toarray(), np.tril(MATRIX), atol=1e-12)
    np.testing.assert_allclose(oscillators.diagonal(OPERATOR.moves, PRODUCTS), MATRIX.diagonal())


def test_reach_is_the_outer_part_of_a_matrix_product():
    is_inside = PRODUCTS.sum(axis=1) < 5
    basis = PRODUCTS[is_inside]
    vector = np.random.default_rng(0).normal(size=len(basis))
    num_moves = np.full(len(basis), len(OPERATOR.strengths))
    keys = np.pad(keys_of(basis), (0, num_moves.sum()))
    slots = oscillators.empty_slots(len(keys))
    amplitudes, parents, moves = oscillators.reach(
        OPERATOR.moves, basis, vector, num_moves, slots, keys
    )
    image = np.zeros((10, 10))
    image[*(basis[parents] + OPERATOR.moves.changes[moves]).T] = amplitudes
    np.testing.assert_allclose(
        image.ravel(), MATRIX[:, is_inside] @ vector * ~is_inside, atol=1e-12
    )
