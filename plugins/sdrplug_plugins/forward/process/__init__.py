"""The parts of `gp`."""
