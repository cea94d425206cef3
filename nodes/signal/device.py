"""The base of nodes whose maths runs on a device of the user's choice."""

from rppg_engine.engine import Node, RunError
from rppg_engine.nodes.signal.arrays import Array, Device, device_namespace, to_host


class DeviceNode(Node):
    device: Device = "cpu"
    """Where the maths runs: cpu (NumPy) or cuda (CuPy, from the `gpu` extra)."""

    def open(self) -> None:
        try:
            self._xp = device_namespace(self.device)
        except RuntimeError as error:
            raise RunError(str(error)) from error

    def on_device(self, array: Array) -> Array:
        """`array` where this node computes. One that is there already is not copied."""
        return to_host(array) if self.device == "cpu" else self._xp.asarray(array)
