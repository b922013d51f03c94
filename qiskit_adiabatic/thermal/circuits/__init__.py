"""Gibbs states as circuits and tracks."""
