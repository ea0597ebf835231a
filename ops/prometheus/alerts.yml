# docs/monitoring.md says what to do about each.
groups:
  - name: docferry
    rules:
      # A known cause, or an hour without a delivery while jobs wait. A pause by hand is meant, and a lack of
      # workers has its own alert.
      - alert: DocferryStalled
        expr: |
          (
            docferry_stalled == 1
            or (docferry_oldest_wait_seconds > 3600 and ignoring (account) increase(docferry_pages_delivered_total[1h]) == 0)
          )
          unless docferry_paused == 1
          unless docferry_workers == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Account {{ $labels.account }} has work, and nothing is finishing.
          action: Run `docferry status`, which opens with the cause.

      - alert: DocferryResultsUndelivered
        expr: docferry_oldest_undelivered_seconds > 900
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Account {{ $labels.account }} has paid results that aren't delivered, and they expire.
          action: Run `docferry jobs --status downloading`, and mend the destination.

      - alert: DocferryDeliveriesStuck
        expr: docferry_deliveries_stuck == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Account {{ $labels.account }} owes {{ $labels.kind }}s that are stuck.
          action: Run `docferry status`, which names the oldest and its last error.

      - alert: DocferryDeliveriesGivenUp
        expr: docferry_deliveries_given_up > 0
        labels:
          severity: warning
        annotations:
          summary: Account {{ $labels.account }} has given {{ $labels.kind }}s up in the last hour.
          action: Run `docferry status`, mend the receiver, and use `docferry redeliver`.

      # An account that is no longer used has no workers either, so that alone is no fault.
      - alert: DocferryNoWorkers
        expr: |
          docferry_workers == 0
          and (
            sum without (state) (docferry_jobs{state!~"succeeded|failed|cancelled"}) > 0
            or (docferry_workers and ignoring (account) sum without (account) (docferry_workers) == 0)
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker is alive for account {{ $labels.account }}.
          action: Start `docferry worker`, and run `docferry doctor`.

      - alert: DocferryNoMetrics
        expr: absent(up{job="docferry"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: docferry's metrics can't be read, so its other alerts are blind.
          action: Check Flower, its password, and Redis.
