"""Feishu and Lark, by long connection or webhook."""

from core.channels.feishu.channel import FeishuChannel

__all__ = ["FeishuChannel"]
