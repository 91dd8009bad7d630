"""Lessons: the events that make them, the evaluator, and which of them a run is told."""
