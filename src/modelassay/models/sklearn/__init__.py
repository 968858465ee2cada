"""Estimators that follow the scikit-learn interface, including the wrappers of XGBoost and LightGBM."""
