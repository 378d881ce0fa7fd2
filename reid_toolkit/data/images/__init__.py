"""Image decoding, caching and rendering."""
