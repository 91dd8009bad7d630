"""The way of a message: each module gathers facts, asks a rule, and has the store apply the answer."""
