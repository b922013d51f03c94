"""Linear operators, Lanczos, the eigensolver, symmetry sectors and the rule for degeneracy."""
