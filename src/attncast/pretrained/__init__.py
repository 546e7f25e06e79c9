"""The pre-trained network: an LSTM over the recent past, and attention over the same phase of earlier cycles.

Shapes: B windows, T past steps, H steps up to the farthest one ahead, K steps ahead, C candidates.
A step's age is its distance from the newest step, which has age 0. This package imports only PyTorch.
"""
