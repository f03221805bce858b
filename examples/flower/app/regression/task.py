import numpy as np

INPUTS = 8
TRUTH = np.random.default_rng(0).normal(size=INPUTS)


def simulated_data(seed):
    rng = np.random.default_rng([1, seed])
    inputs = rng.normal(size=(100, INPUTS)) * rng.uniform(0.2, 1.5, INPUTS)
    return inputs, inputs @ TRUTH + rng.normal(scale=0.3, size=100)
