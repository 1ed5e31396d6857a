"""The logistic regression of `classify`, which the probe shares."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

FEW_SHOT_C = 1.0  # fixed, since choosing it would use more labels than the shots


def fit(x: np.ndarray, y: np.ndarray, c: float) -> Pipeline:
    """Logistic regression on standardised features."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # true of one shot
        return make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=500)).fit(x, y)
