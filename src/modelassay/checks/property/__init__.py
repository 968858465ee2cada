"""Property inference: do the model's predictions reveal which fraction of its training set belongs to a group?"""
