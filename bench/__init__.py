"""Measures replyq from outside, beside the same app on other engines."""
