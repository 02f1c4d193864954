"""The decode loop: scheduler, sampler and text stream, over any back end."""
