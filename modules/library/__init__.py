"""Model files: find, inspect, download and convert them without loading an engine."""
