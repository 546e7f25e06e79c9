"""The recurrent network with attention. It takes and returns tensors only."""

from attncast.network.network import Network
from attncast.network.shapes import NetworkInput, NetworkOutput, Shape

__all__ = ["Network", "NetworkInput", "NetworkOutput", "Shape"]
