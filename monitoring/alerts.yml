groups:
  - name: breakwater
    rules:
      - alert: BreakwaterCircuitOpen
        # An open circuit is half-open for a moment at each probe.
        expr: sum by (job, policy) (breakwater_circuit_state{state!="closed"}) > 0 and on (job, policy) sum by (job, policy) (max_over_time(breakwater_circuit_state{state="open"}[2m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: 'The circuit {{ $labels.policy }} has not closed for 2 minutes.' }

      - alert: BreakwaterDependencyFailing
        expr: sum by (job, policy) (rate(breakwater_calls_total{outcome="system"}[5m])) / sum by (job, policy) (rate(breakwater_calls_total[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: 'Over 10% of calls to {{ $labels.policy }} fail.' }

      - alert: BreakwaterRetryBudgetSpent
        expr: sum by (job, policy) (rate(breakwater_retries_withheld_total{reason=~"budget|capacity"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.policy }} fails too often to be retried.' }

      - alert: BreakwaterTurningWorkAway
        expr: sum by (job, policy, reason) (rate(breakwater_rejections_total{reason=~"bulkhead-full|shed"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.policy }} is turning work away ({{ $labels.reason }}).' }

      - alert: BreakwaterServerUnstable
        # One restart or failover is over long before this fires.
        expr: sum by (job, address) (rate(breakwater_protections_total[3m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.address }} keeps refusing, losing or not answering connections.' }

      - alert: BreakwaterBug
        expr: sum by (job) (rate(breakwater_http_errors_total{kind="programming"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: 'Requests keep failing on a bug.' }

      - alert: BreakwaterDeadLetter
        # The first one creates the series, which increase() alone would miss. A failed scrape also leaves a gap.
        expr: sum by (job, policy) (increase(breakwater_dead_letters_total[15m]) > 0 or (breakwater_dead_letters_total unless breakwater_dead_letters_total offset 15m unless on (job, instance) (up offset 15m == 0))) > 0
        labels: { severity: critical }
        annotations: { summary: '{{ $labels.policy }} has a new dead letter.' }

      - alert: BreakwaterConsumerStopped
        expr: max by (job, policy) (breakwater_consumer_stopped) > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: 'The consumer of {{ $labels.policy }} receives no events.' }

      - alert: BreakwaterStoreDown
        expr: min by (job) (breakwater_store_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: 'The store is not answering, so limits are per process.' }
