"""Principal support vector machines."""
