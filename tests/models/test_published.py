"""The built-ins from the applied literature reach their published maxima from the default start.

The figures are those of statsmodels' `regime_switching` tests, which also hold the series, and of moveHMM.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dbnav

