"""The one check in front of every route: who is asking, from where, and for how much."""
