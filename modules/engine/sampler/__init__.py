"""The one sampler. A setting is a field of Sampling and a function in here."""
