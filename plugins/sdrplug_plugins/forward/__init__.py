"""Forward regression: methods that model y given X."""
