"""Inference on a fit: the bootstrap, feature selection and diagnostics."""
