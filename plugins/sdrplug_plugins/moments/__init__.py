"""Methods built on inverse moments: SIR, SAVE, pHd and DR."""
