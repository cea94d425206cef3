import numpy as np

from rppg_engine.engine import Payload


class Number(Payload):
    value: float
    array: np.ndarray
