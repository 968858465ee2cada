"""Training reference models: trainers, sampling of training sets, caching and parallel execution."""
