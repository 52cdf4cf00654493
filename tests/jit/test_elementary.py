import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sagafit.jit import elementary


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("exp", np.linspace(-700, 700, 2001)),
        ("log", np.geomspace(1e-300, 1e300, 2001)),
        ("log1p", np.r_[-np.geomspace(1e-20, 0.999, 1000), np.geomspace(1e-20, 1e20, 1000)]),
    ],
)
def test_elementary_functions_match_the_c_library(name, points):
    function = getattr(elementary, name)
    compiled = numba.njit(lambda x: function(x))
    assert_allclose(list(map(compiled, points)), list(map(getattr(math, name), points)), rtol=1e-15)
