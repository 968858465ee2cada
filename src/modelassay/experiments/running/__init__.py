"""Running an experiment: calling its arms, judging their replies and logging the results."""
