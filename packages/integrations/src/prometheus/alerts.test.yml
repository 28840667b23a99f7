rule_files: [../../../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'breakwater_circuit_state{job="shop",policy="pay",state="open"}', values: '0x9 1x10' }
      - { series: 'breakwater_calls_total{job="shop",policy="pay",outcome="success"}', values: '0+60x20' }
      - { series: 'breakwater_calls_total{job="shop",policy="pay",outcome="system"}', values: '0x9 60+60x10' }
      - {
          series: 'breakwater_retries_withheld_total{job="shop",policy="pay",reason="budget"}',
          values: '0x9 9+9x10',
        }
      - { series: 'breakwater_rejections_total{job="shop",policy="pay",reason="shed"}', values: '0x9 9+9x10' }
      - { series: 'breakwater_http_errors_total{job="shop",kind="programming"}', values: '0x9 9+9x10' }
      - { series: 'breakwater_dead_letters_total{job="shop",policy="pay"}', values: '_x10 1x10' }
      - { series: 'breakwater_consumer_stopped{job="shop",policy="paid"}', values: '0x9 1x10' }
      - { series: 'breakwater_protections_total{job="shop",address="db:5432"}', values: '0x9 9+9x10' }
      - { series: 'breakwater_store_up{job="shop"}', values: '1x9 0x10' }
    promql_expr_test:
      - { expr: 'count(ALERTS) or vector(0)', eval_time: 8m, exp_samples: [{ labels: '{}', value: 0 }] }
      - {
          expr: 'count(ALERTS{alertstate="firing"})',
          eval_time: 19m,
          exp_samples: [{ labels: '{}', value: 9 }],
        }

  - name: an old dead letter is no news after a failed scrape
    interval: 1m
    input_series:
      - {
          series: 'breakwater_dead_letters_total{job="shop",instance="a",policy="pay"}',
          values: '1x19 stale 1x30',
        }
      - { series: 'up{job="shop",instance="a"}', values: '1x19 0 1x30' }
    promql_expr_test:
      - { expr: 'count(ALERTS) or vector(0)', eval_time: 35m, exp_samples: [{ labels: '{}', value: 0 }] }

  - name: one restart of a database raises no alert
    interval: 1m
    input_series:
      - { series: 'breakwater_protections_total{job="shop",address="db:5432"}', values: '0x9 40x10' }
    promql_expr_test:
      - {
          expr: 'count(max_over_time(ALERTS{alertstate="firing"}[20m])) or vector(0)',
          eval_time: 20m,
          exp_samples: [{ labels: '{}', value: 0 }],
        }
