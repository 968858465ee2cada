"""File readers. They locate the table in a file within the size limits, and leave the parsing of cells to others."""
