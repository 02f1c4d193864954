"""The use cases that the page, the API and the command line share."""
