"""The `Booster` objects and model files of LightGBM and XGBoost."""
