"""The log of lesson events, and its projection: the lessons and their search index."""
