"""`attncast.anomalies`: rows that lie far from their one-step forecast."""

from attncast.anomaly_detection.detection import find_anomalies

__all__ = ["find_anomalies"]
