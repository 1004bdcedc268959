"""The compiled sampler. `sweep.run` is its one entry, and `layout` describes its arrays."""
