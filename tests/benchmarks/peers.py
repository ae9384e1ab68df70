"""Other packages, called as their users would call them."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

FOLDS = KFold(5, shuffle=True, random_state=0)


def statsmodels_fit(name, X, y):
    """statsmodels has no DR; its SAVE, which needs the same moments, stands in."""
    from statsmodels.regression import dimred

    if name == "sir":
        return dimred.SlicedInverseReg(y, X).fit(slice_n=len(y) // 10)
    if name == "phd":
        return dimred.PrincipalHessianDirections(y, X).fit(resid=True)
    return dimred.SlicedAverageVarianceEstimation(y, X).fit(slice_n=len(y) // 5)


def _svm_directions(Z, y, q, cost):
    options = {"loss": "hinge", "dual": True} if q == 1 else {"loss": "squared_hinge", "dual": False}
    cuts = np.quantile(y, np.arange(1, 21) / 21)
    normals = np.vstack([LinearSVC(C=cost / (2 * len(y)), **options).fit(Z, y > cut).coef_ for cut in cuts])
    return np.linalg.eigh(normals.T @ normals)


def liblinear_psvm(X, y, q):
    centred = X - X.mean(axis=0)
    Z = centred @ np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(X))).T
    return _svm_directions(Z, y, q, 100 if q == 1 else 10)


def liblinear_kernel_psvm(X, y):
    """A full eigendecomposition, of which the leading third is kept."""
    K = rbf_kernel(X, gamma=pdist(X).mean() ** -2)
    K += K.mean() - K.mean(axis=0) - K.mean(axis=1)[:, None]
    return _svm_directions(np.sqrt(len(X)) * np.linalg.eigh(K)[1][:, -len(X) // 3 :], y, 2, 10)


def _columns(rows):
    return np.asfortranarray(rows.T.copy())


def xllim_start(X, y, K):
    import xllim

    model = xllim.GLLiM(K, X.shape[1], y.shape[1], "full", "diag", 0)
    model.initialize(_columns(y), _columns(X), 1, 1e-12, 5, 2, 1e-12, 1, 1, 0)
    return model


def xllim_train(model, X, y, iterations, stop=-1e9):
    model.train(_columns(y), _columns(X), iterations, stop, 1e-12, 0)


def xllim_predict(X, y, new):
    model = xllim_start(X, y, 5)
    xllim_train(model, X, y, 100, 1e-5)
    return model.inverseDensities(_columns(new)).fullGMM.mean.T


def _per_target(make):
    def predict(X, y, new):
        scaler, centre, scale = StandardScaler().fit(X), y.mean(axis=0), y.std(axis=0)
        fits = [make(X).fit(scaler.transform(X), target) for target in ((y - centre) / scale).T]
        return centre + scale * np.column_stack([fit.predict(scaler.transform(new)) for fit in fits])

    return predict


def _tuned(model, grid):
    return GridSearchCV(model, grid, cv=FOLDS, scoring="neg_mean_squared_error")


def tuned_pls(X):
    return _tuned(PLSRegression(), {"n_components": range(1, 1 + min(30, X.shape[1], int(0.8 * len(X)) - 1))})


def _rvm(X):
    from fastrvm import RVR

    return _tuned(RVR(kernel="rbf", fit_intercept=True), {"gamma": 10.0 ** np.arange(-2, 2) / X.shape[1]})


PREDICTORS = {
    "xllim": xllim_predict,
    "PLS": _per_target(tuned_pls),
    "kernel ridge": _per_target(
        lambda X: _tuned(
            KernelRidge(kernel="rbf"),
            {"alpha": 10.0 ** np.arange(-8, 1), "gamma": 10.0 ** np.arange(-3, 1) / X.shape[1]},
        )
    ),
    "RVM": _per_target(_rvm),
}
