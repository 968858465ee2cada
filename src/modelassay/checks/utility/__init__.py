"""The model's predictive quality on records that it was not trained on."""
