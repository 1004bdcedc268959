import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def people():
    """`a` raises `y` in men only, and `b` in everyone. `noise` depends on nothing."""
    rng, n = np.random.default_rng(5), 400
    z = 0.5 * rng.normal(size=(n, 1)) + rng.normal(size=(n, 3))
    male, age = rng.random(n) < 0.5, rng.normal(50, 10, n)
    eta = 0.9 * male * z[:, 0] + 0.6 * z[:, 1] + 0.02 * (age - 50)
    time = rng.exponential(np.exp(-eta))
    return pd.DataFrame(z, columns=["a", "b", "c"]).assign(
        y=eta + rng.normal(size=n),
        noise=rng.normal(size=n),
        case=1 * (eta > rng.logistic(size=n)),
        kind=np.array(["low", "mid", "top"])[np.digitize(eta + rng.logistic(size=n), [-1, 1])],
        visits=rng.poisson(np.exp(eta / 2 + 1) * rng.gamma(3, 1 / 3, n)),
        time=np.minimum(time, 2),
        died=1 * (time < 2),
        age=age,
        sex=np.where(male, "male", "female"),
        site=rng.choice(["east", "north", "west"], n),
        stratum=np.arange(n) % 10,
        psu=np.arange(n) % 30,
        weight=rng.uniform(1, 4, n),
        metal=np.exp(z[:, 0]),
    )
