"""Any prediction function, and any object with a `predict` method."""
