"""Loading results from files, DataFrames and counts, and parsing the columns of a results table."""
