"""Gaussian and Student locally linear mappings, from one EM."""
