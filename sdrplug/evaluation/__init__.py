"""Cross-validated evaluation of methods."""
