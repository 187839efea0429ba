"""The scikit-learn side of every estimator, written once."""
