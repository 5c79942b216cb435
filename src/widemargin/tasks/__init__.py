"""Classification, multilabel and regression: labels, calibration, decisions and evaluation."""
