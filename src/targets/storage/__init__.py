"""What a store keeps: Zarr columns, cached values, blobs and the registry."""
