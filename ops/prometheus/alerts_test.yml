# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: a known cause stalls an account, unless it is paused or has no worker
    interval: 1m
    input_series:
      - { series: 'docferry_stalled{account="broke"}', values: 1x30 }
      - { series: 'docferry_stalled{account="blip"}', values: 1x5 0x25 }
      - { series: 'docferry_stalled{account="paused"}', values: 1x30 }
      - { series: 'docferry_paused{account="paused"}', values: 1x30 }
      - { series: 'docferry_stalled{account="unserved"}', values: 1x30 }
      - { series: 'docferry_workers{account="unserved"}', values: 0x30 }
    alert_rule_test:
      - { alertname: DocferryStalled, eval_time: 5m }
      - alertname: DocferryStalled
        eval_time: 15m
        exp_alerts: &stalled
          - exp_labels: { account: broke, severity: warning }
            exp_annotations:
              summary: Account broke has work, and nothing is finishing.
              action: Run `docferry status`, which opens with the cause.

  - name: a long backlog is a stall only once deliveries have stopped for an hour
    interval: 1m
    input_series:
      - { series: 'docferry_oldest_wait_seconds{account="broke"}', values: 4000+60x200 }
      - { series: 'docferry_oldest_wait_seconds{account="idle"}', values: 0x200 }
      - { series: docferry_pages_delivered_total, values: 0+10x100 1000x100 }
    alert_rule_test:
      - { alertname: DocferryStalled, eval_time: 150m }
      - { alertname: DocferryStalled, eval_time: 180m, exp_alerts: *stalled }

  - name: a result that waits too long, but not a steady stream of downloads
    interval: 1m
    input_series:
      - { series: 'docferry_oldest_undelivered_seconds{account="full"}', values: 0+60x30 }
      - { series: 'docferry_oldest_undelivered_seconds{account="busy"}', values: 20x30 }
    alert_rule_test:
      - { alertname: DocferryResultsUndelivered, eval_time: 15m }
      - alertname: DocferryResultsUndelivered
        eval_time: 25m
        exp_alerts:
          - exp_labels: { account: full, severity: critical }
            exp_annotations:
              summary: Account full has paid results that aren't delivered, and they expire.
              action: Run `docferry jobs --status downloading`, and mend the destination.

  - name: callbacks that stay stuck, but not a receiver that is down for a moment
    interval: 1m
    input_series:
      - { series: 'docferry_deliveries_stuck{account="default",kind="callback"}', values: 1x30 }
      - { series: 'docferry_deliveries_stuck{account="default",kind="webhook"}', values: 1x5 0x25 }
    alert_rule_test:
      - { alertname: DocferryDeliveriesStuck, eval_time: 5m }
      - alertname: DocferryDeliveriesStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: { account: default, kind: callback, severity: warning }
            exp_annotations:
              summary: Account default owes callbacks that are stuck.
              action: Run `docferry status`, which names the oldest and its last error.

  - name: a webhook that was given up, until it is sent again
    interval: 1m
    input_series:
      - { series: 'docferry_deliveries_given_up{account="default",kind="webhook"}', values: 0x5 1x5 0x5 }
    alert_rule_test:
      - { alertname: DocferryDeliveriesGivenUp, eval_time: 3m }
      - alertname: DocferryDeliveriesGivenUp
        eval_time: 8m
        exp_alerts:
          - exp_labels: { account: default, kind: webhook, severity: warning }
            exp_annotations:
              summary: Account default has given webhooks up in the last hour.
              action: Run `docferry status`, mend the receiver, and use `docferry redeliver`.
      - { alertname: DocferryDeliveriesGivenUp, eval_time: 15m }

  - name: no worker for an account with work, but not for a retired one
    interval: 1m
    input_series:
      - { series: 'docferry_workers{account="served"}', values: 2x30 }
      - { series: 'docferry_jobs{account="served",state="queued"}', values: 5x30 }
      - { series: 'docferry_workers{account="retired"}', values: 0x30 }
      - { series: 'docferry_jobs{account="retired",state="succeeded"}', values: 9x30 }
      - { series: 'docferry_workers{account="default"}', values: 0x30 }
      - { series: 'docferry_jobs{account="default",state="running"}', values: 1x30 }
    alert_rule_test:
      - { alertname: DocferryNoWorkers, eval_time: 3m }
      - alertname: DocferryNoWorkers
        eval_time: 10m
        exp_alerts: &no_workers
          - exp_labels: { account: default, severity: critical }
            exp_annotations:
              summary: No worker is alive for account default.
              action: Start `docferry worker`, and run `docferry doctor`.

  - name: no worker at all, even with no work
    interval: 1m
    input_series:
      - { series: 'docferry_workers{account="default"}', values: 0x30 }
    alert_rule_test:
      - { alertname: DocferryNoWorkers, eval_time: 10m, exp_alerts: *no_workers }

  - name: a target that fails, and one that is gone
    interval: 1m
    input_series:
      - { series: 'up{job="docferry",instance="flower:5555"}', values: 1x10 0x10 stale }
    alert_rule_test:
      - { alertname: DocferryNoMetrics, eval_time: 10m }
      - alertname: DocferryNoMetrics
        eval_time: 18m
        exp_alerts: &no_metrics
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: docferry's metrics can't be read, so its other alerts are blind.
              action: Check Flower, its password, and Redis.
      - { alertname: DocferryNoMetrics, eval_time: 40m, exp_alerts: *no_metrics }
