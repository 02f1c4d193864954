"""Damaged input for each parser that we wrote. tests/test_fuzz.py runs a little of it."""
