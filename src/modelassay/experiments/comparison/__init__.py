"""Statistical comparison of arms: pairing, metric estimates, confounders and the decision rule."""
