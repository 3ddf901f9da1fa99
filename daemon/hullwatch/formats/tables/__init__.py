"""Delimited text: CSV, ARFF and Zeek's TSV."""
