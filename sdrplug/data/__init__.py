"""What users hand in becomes `Data`."""
