"""From files and DataFrames to named columns."""
