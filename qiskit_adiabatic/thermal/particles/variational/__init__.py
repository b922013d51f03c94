"""The paper's variational inference: the best states in a product basis that a flow carries."""
