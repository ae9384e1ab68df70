"""Pairs each plane of a fit with the problem that it should solve."""

import numpy as np

from tests.naive import svm


def model_one(random, n, p):
    X = random.normal(size=(n, p))
    return X, X[:, 0] / (0.5 + (X[:, 1] + 1) ** 2) + 0.2 * random.normal(size=n)


def model_two(random, n, p):
    X = random.normal(size=(n, p))
    return X, X[:, 0] * (X[:, 0] + X[:, 1] + 1) + 0.2 * random.normal(size=n)


def thetas(fit):
    """(ψ, t) for each cut."""
    return np.column_stack([fit.normals.T, fit.offsets])


def planes(fit, X, y, **options):
    """θ and its problem, for each left-versus-right cut."""
    problems = [svm.problem(X, np.where(y > cut, 1, -1), **options) for cut in fit.cuts]
    return list(zip(thetas(fit), problems, strict=True))


def worst_violation(fit, X, y, **options):
    return max(svm.violation(theta, problem) for theta, problem in planes(fit, X, y, **options))
