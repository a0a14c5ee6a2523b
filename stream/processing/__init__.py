"""Processing of a partition's records into a store, independent of the transport."""
