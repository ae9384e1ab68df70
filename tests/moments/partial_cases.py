"""The frame on which the reference figures of R's dr were computed."""

import numpy as np
import pandas as pd


def draw_frame(row_count=360, seed=0):
    """Four correlated numbers, the factors site and group, and a y of four values, which are its slices."""
    random = np.random.RandomState(seed)  # its stream is frozen, as the reference figures need
    values = random.standard_normal((row_count, 4)).cumsum(axis=1) * [1, 10, 0.1, 1]
    X = pd.DataFrame(values, columns=list("abcd"))
    X["site"] = np.array(["east", "north", "west"])[random.randint(3, size=row_count)]
    X["group"] = np.array(["f", "m", "x"])[np.arange(row_count) % 3]
    index = (
        X.a * np.where(X.group == "m", -1, 1) + (X.site == "west") * 0.3 + random.standard_normal(row_count)
    )
    return X, np.digitize(index, [-1, 0, 1]).astype(float)
