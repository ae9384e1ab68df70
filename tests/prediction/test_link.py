"""Link functions on many, rare and overfitted classes, and on weak signals in large data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss, roc_auc_score

import sdrplug
from sdrplug.prediction import classifier


def draw_classes(row_count, class_count, column_count, separation, seed):
    random = np.random.default_rng(seed)
    means = separation * np.random.default_rng(7).standard_normal((class_count, column_count))
    labels = random.integers(class_count, size=row_count)
    return means[labels] + random.standard_normal((row_count, column_count)), labels


def test_the_term_weights_minimize_the_penalized_log_loss():
    random = np.random.default_rng(0)
    terms, weights = random.normal(size=(4, 3, 50)), random.uniform(1, 3, 50)
    targets = np.eye(3)[(terms[1] - terms[2] + random.gumbel(size=(3, 50))).argmax(axis=0)].T

    def compute_loss(term_weights):
        logits = np.tensordot(term_weights, terms, 1)
        penalty = classifier.WEIGHT_PRECISIONS @ (term_weights - classifier.DISCRIMINANT_WEIGHTS) ** 2 / 2
        return weights @ (logsumexp(logits, axis=0) - (targets * logits).sum(axis=0)) + penalty

    expected = minimize(compute_loss, np.zeros(4), bounds=[(0, None)] * 4, tol=1e-14).x
    assert 0 < np.count_nonzero(expected) < 4
    assert_allclose(classifier._fit_term_weights(terms, targets, weights), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "shape"), [("sir", (6000, 150, 12, 1.5)), ("ksir", (700, 20, 20, 1.0))])
def test_many_classes_are_separated_as_well_as_by_lda(name, shape):
    (X, y), (X_new, y_new) = (draw_classes(*shape, seed) for seed in range(2))
    fit = sdrplug.run(name, X, y, response="categorical")
    baseline = LinearDiscriminantAnalysis().fit(fit.transform(X), y).predict(fit.transform(X_new))
    assert fit.n_directions >= 0.7 * min(shape[1] - 1, shape[2])
    assert np.mean(fit.predict(X_new) != y_new) < np.mean(baseline != y_new) + 0.03


def test_probabilities_of_a_rare_class_rank_as_well_as_the_score():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(110_000, 6)), np.zeros(110_000, bool)
    y[:100_000:7000] = y[-500:] = True
    X[y, 0] += 3
    fit = sdrplug.run("sir", X[:100_000], y[:100_000])
    X, y = X[100_000:], y[100_000:]
    assert roc_auc_score(y, fit.predict_proba(X)[:, 1]) > roc_auc_score(y, fit.transform(X)[:, 0]) - 0.01


@pytest.mark.parametrize("name", ["sir", "ksir"])
def test_scores_that_separate_random_labels_do_not_give_confident_probabilities(name):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 300)), random.random(600) < 0.5
    fit = sdrplug.run(name, X[:100], y[:100], n_directions=1)
    assert log_loss(y[100:], fit.predict_proba(X[100:])) < 0.75


@pytest.mark.parametrize(("name", "options"), [("sir", {}), ("lqpsvm", {"select": "cv"})])
def test_a_weak_signal_is_recovered_from_all_rows(name, options):
    random = np.random.default_rng(1)
    X = random.normal(size=(150_000, 8))
    signal = 0.06 * X[:, 0]
    predicted = sdrplug.run(name, X, signal + random.normal(size=len(X)), **options).predict(X)
    assert np.mean((predicted - signal) ** 2) < 0.15 * signal.var()
