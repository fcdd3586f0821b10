# Two days, in steps of five minutes. Both keys do the same job from 00:30 on the second day: it costs 40 times the
# usual, misses the cache and calls no tool. Only `nightly` did it the night before too, for 20 minutes.
rule_files: [../../dashboards/rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: tidegate_state_up, values: 1x300}
      - {series: 'tidegate_cost_usd_total{key="nightly"}', values: 0+0.25x6 11.5+10x3 41.75+0.25x283 122.5+10x5}
      - {series: 'tidegate_cost_usd_total{key="sudden"}', values: 0+0.25x294 83.5+10x5}
      - {series: 'tidegate_tokens_total{key="nightly", type="cache_read"}', values: 0+9x6 54x3 63+9x283 2610x5}
      - {series: 'tidegate_tokens_total{key="sudden", type="cache_read"}', values: 0+9x294 2646x5}
      - {series: 'tidegate_tool_calls_total{key="nightly", tool="a"}', values: 0+90x6 540x3 630+90x283 26100x5}
      - {series: 'tidegate_tool_calls_total{key="sudden", tool="a"}', values: 0+90x294 26460x5}
      - {series: 'tidegate_tokens_total{key="nightly", type="input"}', values: 0+10x300}
      - {series: 'tidegate_tokens_total{key="sudden", type="input"}', values: 0+10x300}
      - {series: 'tidegate_steps_total{key="nightly"}', values: 0+100x300}
      - {series: 'tidegate_steps_total{key="sudden"}', values: 0+100x300}
      - {series: 'tidegate_runs_total{key="nightly"}', values: 0+20x300}
      - {series: 'tidegate_runs_total{key="sudden"}', values: 0+20x300}
    promql_expr_test:
      - eval_time: 24h40m
        expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TidegateCostSpike", key="sudden"}', value: 1}
          - {labels: '{alertname="TidegateCacheHitDrop", key="sudden"}', value: 1}
          - {labels: '{alertname="TidegateToolDrift", key="sudden", tool="a"}', value: 1}
