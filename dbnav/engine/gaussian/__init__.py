"""Inference with unknown continuous values: the Kalman filter and smoother, and their switching forms."""
