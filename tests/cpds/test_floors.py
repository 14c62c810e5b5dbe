import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dbnav.cpds.floors import lift


@given(seed=st.integers(0, 1000), dim=st.integers(1, 12), frames=st.integers(0, 20), spread=st.sampled_from([0.5, 1e3]))
def test_lifting_raises_the_small_eigenvalues_and_keeps_the_others(seed, dim, frames, spread):
    rng = np.random.default_rng(seed)
    units, values = 10 ** rng.uniform(-6, 6, dim), rng.normal(0, spread, (frames, dim))
    scaled, scale = values.T @ values, np.outer(units, units)
    eigenvalues, vectors = np.linalg.eigh(scaled)
    expected = (vectors * np.maximum(eigenvalues, 1)) @ vectors.T
    found = lift(scaled * scale, units**2)
    assert_allclose(found.covariance / scale, expected, rtol=1e-12, atol=1e-5)
    assert_array_equal(found.covariance, found.covariance.T)
    misfit = np.linalg.slogdet(expected).logabsdet + np.trace(np.linalg.solve(expected, scaled))
    assert_allclose(found.misfit, misfit + 2 * np.log(units).sum(), atol=1e-5)
