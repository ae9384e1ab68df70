"""Link functions, interval calibration, outlier p-values and ensembles."""
