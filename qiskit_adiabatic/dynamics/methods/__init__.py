"""How to integrate an equation."""
