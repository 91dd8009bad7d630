"""The HTTP gateway: webhooks, the API and health."""
