# Example alert rules for Prometheus. Every gateway reports the same figures, hence `max` and `min`.
groups:
  - name: replyq
    rules:
      - alert: ReplyqDown
        expr: max(up{job="replyq"}) == 0 or absent(up{job="replyq"})
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No gateway answers, or the store is down. Messages are not accepted.

      - alert: ReplyqNoWorker
        expr: max by (queue) (replyq_workers) == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No worker serves the queue {{ $labels.queue }}. Messages are kept, but not answered.

      - alert: ReplyqNoSweep
        expr: max(replyq_beat_up) == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: The sweep does not run, so retries and takeovers wait. Check beat and the broker.

      - alert: ReplyqChannelDown
        expr: max by (channel) (replyq_channel_up) == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The channel {{ $labels.channel }} is not receiving. The console shows its error.

      # The default retry ladder takes 7 minutes in all.
      - alert: ReplyqBacklogOld
        expr: max(replyq_oldest_age_seconds{state="queued"}) > 600
        for: 5m
        labels: { severity: page }
        annotations:
          summary: A message has been queued for {{ $value | humanizeDuration }}.

      - alert: ReplyqDeliveryStuck
        expr: max(replyq_outbox_oldest_age_seconds) > 600
        for: 5m
        labels: { severity: page }
        annotations:
          summary: A reply has been unsent for {{ $value | humanizeDuration }}. Check the platform.

      - alert: ReplyqRequestsFailing
        expr: >
          max(increase(replyq_transitions_total{state="failed"}[15m])) >= 3
          and max(increase(replyq_transitions_total{state="failed"}[15m]))
            > 0.05 * max(increase(replyq_received_total[15m]))
        labels: { severity: page }
        annotations:
          summary: More than 1 request in 20 fails. "Needs you" in the console has the causes.

      - alert: ReplyqRequestHeld
        expr: max by (reason) (replyq_holds) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "Held for {{ $labels.reason }}: {{ $value }}. Decide under \"Needs you\" in the console."

      - alert: ReplyqUndelivered
        expr: max(increase(replyq_deliveries_total{outcome="failed"}[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A platform would not take a message. It can be sent again from the console.

      - alert: ReplyqSlowAnswers
        expr: histogram_quantile(0.95, max by (le) (rate(replyq_stage_seconds_bucket{stage="answer"}[15m]))) > 120
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 1 answer in 20 takes more than {{ $value | humanizeDuration }}.
