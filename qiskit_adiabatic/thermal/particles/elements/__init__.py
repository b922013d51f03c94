"""One coordinate, solved with polynomials on elements that adapt to walls, steps and kinks."""
