"""Importers of other evaluation tools' logs. They register in the entry point group `modelassay.importers`."""
