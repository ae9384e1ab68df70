"""Ensembles that mix families of methods, and members that exist for them."""
