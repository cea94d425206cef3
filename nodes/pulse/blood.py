"""The usual colour of a pulse."""

import numpy as np

BLOOD_RGB = np.array([0.33, 0.77, 0.53]) / 0.77
"""Its relative strength in R, G and B under white light (de Haan and van Leest 2014, Physiol. Meas. 35:1913)."""
