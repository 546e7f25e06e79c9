"""The fitted forecast as one module: preprocessing, members, blend and calibration."""
