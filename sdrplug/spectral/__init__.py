"""Methods whose directions are the leading eigenvectors of a candidate matrix."""
