"""A small made-up insurance portfolio, for the tests of frames and of what is built on them."""

import numpy as np
import pandas as pd

REGIONS = ["west", "north", "south", "east", "isles", "coast"]


def policies(n=400, seed=0):
    """A frame with numbers, text and categories of text and of numbers; and a linear predictor."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, n),
            "region": pd.Categorical(rng.choice(REGIONS, n), REGIONS),
            "fuel": rng.choice(["petrol", "diesel", "electric"], n),
            "urban": rng.random(n) < 0.4,
            "band": pd.Categorical(rng.choice([1, 2, 3, 10], n)),
        }
    )
    z = (frame.age - 40) / 30 + 0.6 * (frame.region == "north") - 0.5 * (frame.fuel == "diesel")
    return frame, z.to_numpy()


def one_hot(frame, names, **options):
    """pandas' own encoding, with the named columns."""
    return pd.get_dummies(frame, prefix_sep="=", dtype=float, **options)[names].to_numpy(float)


def targets(loss, z, seed=1):
    rng = np.random.default_rng(seed)
    return {
        "squared": z + rng.normal(size=len(z)),
        "huber": z + rng.standard_t(2, len(z)),
        "poisson": rng.poisson(np.exp(z)).astype(float),
        "gamma": rng.gamma(2, np.exp(z) / 2),
        "tweedie": rng.gamma(2 * rng.poisson(np.exp(z)), 0.5),
        "binomial": rng.binomial(5, 1 / (1 + np.exp(-z))) / 5,
        "labels": np.where(z + rng.logistic(size=len(z)) > 0, "yes", "no"),
        "classes": np.array(["a", "b", "c"])[np.digitize(z + rng.normal(size=len(z)), [-0.5, 0.5])],
    }[loss]


def numbers(n=200, d=6, seed=0):
    """Columns of unlike scales and means, a linear predictor, weights and an offset."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
    z = X[:, :3] @ [0.7, -0.5, 0.3]
    return (
        (X + np.eye(d)[0]) * np.geomspace(0.3, 5, d),
        z,
        rng.uniform(0.5, 2, n),
        rng.normal(size=n) / 3,
    )
