"""Geometry for the charts and graphs that templates draw as SVG. Pure."""
