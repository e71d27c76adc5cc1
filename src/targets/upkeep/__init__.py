"""Looking after a store: checking, tidying, removing and copying."""
