"""Pictures of sources: exact grids, and figures of them."""
