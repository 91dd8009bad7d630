"""The engine. It knows nothing of Celery or HTTP routes."""
