"""The benchmark's app on other engines.

Each takes replyq's commands (`migrate`, `gateway`, `worker`) and reads its replyq.toml. Each has a message on
disk before it acknowledges it, answers a chat in order, reads the last 20 turns from PostgreSQL, calls the
model through the `openai` SDK in the cheap way that replyq does, and calls `sendMessage`.

They do less than replyq: no access rules, limits, Markdown, usage records or logs, and a reply that a crash
leaves in doubt is sent again with no label.
"""
