"""Kernel SIR and the kernel machine, from the whole centred Gram matrix."""

import numpy as np
from scipy.spatial.distance import cdist

from . import svm


def gram(A, B, kernel, gamma, degree=3):
    if kernel == "gaussian":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    return A @ B.T if kernel == "linear" else (gamma * A @ B.T + 1) ** degree


def centred_grams(X, new, kernel, gamma, degree=3, standardize=True):
    """The kernel of the training rows, and of new rows, centred with the training means."""
    X, new = ((rows - X.mean(axis=0)) / (X.std(axis=0) if standardize else 1) for rows in (X, new))
    K, Q = gram(X, X, kernel, gamma, degree), np.eye(len(X)) - 1 / len(X)
    return Q @ K @ Q, (gram(new, X, kernel, gamma, degree) - K.mean(axis=0)) @ Q


def sir(K, K_new, labels, ridge):
    """The eigenvalues of G' K (K + ridge l_1 I)⁻¹ G, and the new rows' scores."""
    G = np.column_stack([(labels == h) / np.sqrt(np.sum(labels == h)) for h in np.unique(labels)])
    solved = np.linalg.solve(K + ridge * np.linalg.eigvalsh(K)[-1] * np.eye(len(K)), G)
    values, vectors = np.linalg.eigh(G.T @ K @ solved)
    coefficients = solved @ vectors[:, :0:-1]
    return values[:0:-1], K_new @ coefficients / (K @ coefficients).std(axis=0)


def white_features(K, K_new, n_basis=None):
    """The features' principal components, of variance 1, for both sets of rows; and K's eigenvalues."""
    values, vectors = np.linalg.eigh(K)
    kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1][:n_basis]
    values, vectors = values[kept], vectors[:, kept] * np.sqrt(len(K))
    return vectors, K_new @ vectors / values, values


def machine(K, K_new, cuts, cost, q, ridge, n_basis=None):
    """Eigenvalues and new scores, with the penalty Σ_r (1 + ridge l_1 / l_r) c_r² on the white features."""
    features, new, values = white_features(K, K_new, n_basis)
    features, new = (part / np.sqrt(1 + ridge * values[0] / values) for part in (features, new))
    penalty = np.pad(np.eye(len(values)), (0, 1))
    problems = [svm.problem(features, signs, cost, q)._replace(penalty=penalty) for signs in cuts]
    normals = np.array([svm.minimise(problem)[:-1] for problem in problems])
    _, roots, vectors = np.linalg.svd(normals, full_matrices=False)
    return roots**2, new @ vectors.T / (features @ vectors.T).std(axis=0)
