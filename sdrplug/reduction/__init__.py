"""What every method with directions shares: whitening, `LinearFit` and `DirectionMethod`."""
