"""The peers of `gp` and `auto`, as functions of (X, y, new rows)."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CATBOOST_OPTIONS = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def predict_catboost(X, y, new):
    from catboost import CatBoostRegressor

    return CatBoostRegressor(**CATBOOST_OPTIONS).fit(X, y).predict(new)


def predict_xrfm(X, y, new):
    """X and y are standardized, and a fifth of the training rows validate."""
    import torch
    from xrfm import xRFM

    scaler, validation = StandardScaler().fit(X), np.arange(len(y)) % 5 == 0
    rows, new_rows, targets = (
        torch.tensor(values, dtype=torch.float32)
        for values in (scaler.transform(X), scaler.transform(new), (y[:, None] - y.mean()) / y.std())
    )
    model = xRFM(device="cpu", verbose=False, n_threads=1, random_state=0)
    model.fit(rows[~validation], targets[~validation], rows[validation], targets[validation])
    return np.ravel(model.predict(new_rows)) * y.std() + y.mean()


def classify_catboost(X, y, new):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(**CATBOOST_OPTIONS).fit(X, y).predict_proba(new)


def classify_logistic(X, y, new):
    """The penalty is tuned by cross-validated log loss."""
    model = LogisticRegressionCV(
        cv=KFold(3, shuffle=True, random_state=0), scoring="neg_log_loss", max_iter=300
    )
    return make_pipeline(StandardScaler(), model).fit(X, y).predict_proba(new)


def predict_gaussian_process(X, y, new):
    """scikit-learn's, with a Matérn length scale for each column."""
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(X.shape[1])) + kernels.WhiteKernel()
    model = GaussianProcessRegressor(kernel, normalize_y=True)
    return make_pipeline(StandardScaler(), model).fit(X, y).predict(new)
