"""The likelihood model behind `gpsdr`: y depends on X through smooth functions of a few scores."""
