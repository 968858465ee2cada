"""Readers of files that contain other files. Each `read_*` function is a `Reader`."""
