"""Deployment of a saved model: ONNX export and the HTTP service."""
