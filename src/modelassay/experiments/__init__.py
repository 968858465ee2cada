"""Controlled comparisons of defences.

An experiment runs each arm (a defence, or the baseline) on the attack cases and benign cases of a test suite.
`running` produces the results, `importers` reads those of other tools, `loading` parses them into one table,
`comparison` estimates each arm's metrics and recommends an arm, and `report` renders the outcome.
"""
