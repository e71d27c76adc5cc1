"""Geometry on the sphere. Angles are in degrees."""
