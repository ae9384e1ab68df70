"""Local linear regression on a bounded number of neighborhoods, behind `mave` and `opg`."""
