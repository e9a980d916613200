"""Prometheus metrics. All processes add to totals in Redis and any API process shows them, so
they survive restarts and keep their exemplars."""
