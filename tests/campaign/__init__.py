"""Real replyq processes under faults, judged from outside. See docs/campaign.md."""
