"""PyTorch modules. Only `adapter` can be imported without importing torch."""
