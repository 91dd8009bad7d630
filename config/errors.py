"""The errors that are shown to a person as one line."""


class ReplyqError(Exception):
    """Something that the user can put right. Its message names the cause and the fix."""


class ConfigError(ReplyqError):
    """A settings or registry file is wrong."""
