# promtool test rules tests/dashboards/rules.test.yml
# Samples are a minute apart. Each case names all alerts that fire, so every other key in it is a near miss.
rule_files: [../../dashboards/rules.yml]
evaluation_interval: 1m
tests:
  - name: a cost spike fires within a minute, also on a model that the key never used
    interval: 1m
    input_series:
      - &up {series: up, values: 1x1500}
      - &store {series: tidegate_state_up, values: 1x1500}
      - {series: 'tidegate_cost_usd_total{key="spiking", model="a"}', values: 0+0.1x30 6+3x4 18+0.1x30}
      - {series: 'tidegate_cost_usd_total{key="new-model", model="a"}', values: 0+0.1x60}
      - {series: 'tidegate_cost_usd_total{key="new-model", model="b"}', values: _x31 9x30}
      - {series: 'tidegate_cost_usd_total{key="tripled", model="a"}', values: 0+0.1x30 3.3+0.3x30}
      - {series: 'tidegate_cost_usd_total{key="pennies", model="a"}', values: 0+0.001x30 0.1+0.05x30}
      - {series: 'tidegate_cost_usd_total{key="restarted", model="a"}', values: 900+0.1x30 0+0.1x30}
      - {series: 'tidegate_cost_usd_total{key="bursts", model="a"}', values: 0x5 2x24 4x30}
      - {series: 'tidegate_cost_usd_total{key="no-history", model="a"}', values: _x31 9x30}
    promql_expr_test:
      - {eval_time: 30m, expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 31m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateCostSpike", key="spiking"}', value: 1}
          - {labels: '{alertname="TidegateCostSpike", key="new-model"}', value: 1}
      - {eval_time: 45m, expr: *firing, exp_samples: []}

  - name: a replica that returns after failed scrapes is no spike
    interval: 1m
    input_series:
      - *store
      - {series: up, values: 1x30 0x9 1x10}
      - {series: 'tidegate_cost_usd_total{key="bot"}', values: 900+0.1x30 stale _x9 904+0.1x10}
    promql_expr_test:
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: a budget burns if it will run out before it renews
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_budget_spent_usd{name="fast", period="day", instance="a"}', values: 30+0.5x60}
      - {series: 'tidegate_budget_limit_usd{name="fast", period="day", instance="a"}', values: 100x60}
      - {series: 'tidegate_budget_spent_usd{name="fast", period="day", instance="b"}', values: 30+0.5x60}
      - {series: 'tidegate_budget_limit_usd{name="fast", period="day", instance="b"}', values: 100x60}
      - {series: 'tidegate_budget_spent_usd{name="slow", period="day", instance="a"}', values: 60+0.01x60}
      - {series: 'tidegate_budget_limit_usd{name="slow", period="day", instance="a"}', values: 100x60}
      - {series: 'tidegate_budget_spent_usd{name="fast", period="month", instance="a"}', values: 46+0.1x60}
      - {series: 'tidegate_budget_limit_usd{name="fast", period="month", instance="a"}', values: 100x60}
      - {series: 'tidegate_budget_spent_usd{name="slow", period="month", instance="a"}', values: 80+0.001x60}
      - {series: 'tidegate_budget_limit_usd{name="slow", period="month", instance="a"}', values: 100x60}
      - {series: 'tidegate_budget_spent_usd{name="gone", period="day", instance="a"}', values: 90x40 96x19}
      - {series: 'tidegate_budget_limit_usd{name="gone", period="day", instance="a"}', values: 100x60}
    promql_expr_test:
      - {eval_time: 39m, expr: *firing, exp_samples: []}
      - eval_time: 42m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateBudgetBurn", name="fast", period="day"}', value: 1}
          - {labels: '{alertname="TidegateBudgetBurn", name="fast", period="month"}', value: 1}
          - {labels: '{alertname="TidegateBudgetSpent", name="gone", period="day"}', value: 1}

  - name: cache hits fall
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_tokens_total{key="broken", type="input"}', values: 0+1000x60}
      - {series: 'tidegate_tokens_total{key="broken", type="cache_read"}', values: 0+900x30 27000x30}
      - {series: 'tidegate_steps_total{key="broken"}', values: 0+10x60}
      - {series: 'tidegate_tokens_total{key="dipped", type="input"}', values: 0+1000x60}
      - {series: 'tidegate_tokens_total{key="dipped", type="cache_read"}', values: 0+900x30 27600+600x30}
      - {series: 'tidegate_steps_total{key="dipped"}', values: 0+10x60}
      - {series: 'tidegate_tokens_total{key="rare", type="input"}', values: 0+1000x60}
      - {series: 'tidegate_tokens_total{key="rare", type="cache_read"}', values: 0+900x30 27000x30}
      - {series: 'tidegate_steps_total{key="rare"}', values: 0+1x60}
      - {series: 'tidegate_tokens_total{key="uncached", type="input"}', values: 0+1000x60}
      - {series: 'tidegate_tokens_total{key="uncached", type="cache_read"}', values: 0+100x30 3000x30}
      - {series: 'tidegate_steps_total{key="uncached"}', values: 0+10x60}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}
      - eval_time: 34m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateCacheHitDrop", key="broken"}', value: 1}

  - name: loops are stopped, or only flagged
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_requests_total{key="stopped", error="loop_detected"}', values: _x11 3x10}
      - {series: 'tidegate_requests_total{key="once", error="loop_detected"}', values: _x11 1x10}
      - {series: 'tidegate_requests_total{key="limited", error="rate_limited"}', values: 0+50x20}
      - {series: 'tidegate_findings_total{key="flagged", finding="repeating"}', values: 0x10 30x10}
      - {series: 'tidegate_findings_total{key="polling", finding="repeating"}', values: 0+2x20}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateLoops", key="stopped"}', value: 1}
          - {labels: '{alertname="TidegateLoops", key="flagged"}', value: 1}
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: injections surge
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_findings_total{key="first-time", finding="injection"}', values: _x31 12x10}
      - {series: 'tidegate_requests_total{key="first-time"}', values: 0+100x60}
      - {series: 'tidegate_findings_total{key="surging", finding="injection"}', values: 0+1x30 60+30x10}
      - {series: 'tidegate_requests_total{key="surging"}', values: 0+100x60}
      - {series: 'tidegate_findings_total{key="always-noisy", finding="injection"}', values: 0+10x60}
      - {series: 'tidegate_requests_total{key="always-noisy"}', values: 0+100x60}
      - {series: 'tidegate_findings_total{key="busier", finding="injection"}', values: 0+1x30 60+30x10}
      - {series: 'tidegate_requests_total{key="busier"}', values: 0+100x30 6000+3000x10}
      - {series: 'tidegate_findings_total{key="few", finding="injection"}', values: _x31 4x10}
      - {series: 'tidegate_requests_total{key="few"}', values: 0+100x60}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}
      - eval_time: 31m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateInjectionSurge", key="first-time"}', value: 1}
          - {labels: '{alertname="TidegateInjectionSurge", key="surging"}', value: 1}

  - name: a tool is no longer called
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_tool_calls_total{key="drifted", tool="check"}', values: 0+5x30 150x30}
      - {series: 'tidegate_steps_total{key="drifted"}', values: 0+20x60}
      - {series: 'tidegate_runs_total{key="drifted"}', values: 0+5x60}
      - {series: 'tidegate_tool_calls_total{key="redeployed", tool="check"}', values: 0+5x30 stale}
      - {series: 'tidegate_steps_total{key="redeployed"}', values: 0+20x60}
      - {series: 'tidegate_runs_total{key="redeployed"}', values: 0+5x60}
      - {series: 'tidegate_tool_calls_total{key="halved", tool="check"}', values: 0+6x30 183+3x30}
      - {series: 'tidegate_steps_total{key="halved"}', values: 0+20x60}
      - {series: 'tidegate_runs_total{key="halved"}', values: 0+5x60}
      - {series: 'tidegate_tool_calls_total{key="idle", tool="check"}', values: 0+5x30 150x30}
      - {series: 'tidegate_steps_total{key="idle"}', values: 0+20x30 600x30}
      - {series: 'tidegate_runs_total{key="idle"}', values: 0+5x30 150x30}
      - {series: 'tidegate_tool_calls_total{key="one-run", tool="check"}', values: 0+5x30 150x30}
      - {series: 'tidegate_steps_total{key="one-run"}', values: 0+20x60}
      - {series: 'tidegate_runs_total{key="one-run"}', values: 0+5x30 151x30}
      - {series: 'tidegate_tool_calls_total{key="rare-tool", tool="check"}', values: 0+1x30 30x30}
      - {series: 'tidegate_steps_total{key="rare-tool"}', values: 0+20x60}
      - {series: 'tidegate_runs_total{key="rare-tool"}', values: 0+5x60}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateToolDrift", key="drifted", tool="check"}', value: 1}
          - {labels: '{alertname="TidegateToolDrift", key="redeployed", tool="check"}', value: 1}

  - name: a provider fails
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_upstream_attempts_total{provider="failing", outcome="server_error"}', values: 0x10 50+50x10}
      - {series: 'tidegate_upstream_attempts_total{provider="failing", outcome="ok"}', values: 0+50x20}
      - {series: 'tidegate_upstream_attempts_total{provider="flaky", outcome="timeout"}', values: 0+2x20}
      - {series: 'tidegate_upstream_attempts_total{provider="flaky", outcome="ok"}', values: 0+50x20}
      - {series: 'tidegate_upstream_attempts_total{provider="misused", outcome="client_error"}', values: 0+50x20}
      - {series: 'tidegate_upstream_attempts_total{provider="misused", outcome="ok"}', values: 0+50x20}
      - {series: 'tidegate_upstream_attempts_total{provider="rare", outcome="connect"}', values: 0x10 2x10}
      - {series: 'tidegate_upstream_attempts_total{provider="rare", outcome="ok"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 13m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateUpstreamErrors", provider="failing"}', value: 1}

  - name: a replica is slow
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_overhead_seconds_bucket{instance="slow", le="0.1"}', values: 0+100x10 1050+50x10}
      - {series: 'tidegate_overhead_seconds_bucket{instance="slow", le="1.0"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_count{instance="slow"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="outliers", le="0.1"}', values: 0+98x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="outliers", le="1.0"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="outliers", le="+Inf"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_count{instance="outliers"}', values: 0+100x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="idle", le="0.1"}', values: 0x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="idle", le="1.0"}', values: 0+1x20}
      - {series: 'tidegate_overhead_seconds_bucket{instance="idle", le="+Inf"}', values: 0+1x20}
      - {series: 'tidegate_overhead_seconds_count{instance="idle"}', values: 0+1x20}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 13m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateSlow", instance="slow"}', value: 1}

  - name: the state store is down
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_state_up{instance="cut-off"}', values: 1x10 0x10}
      - {series: 'tidegate_state_up{instance="blip"}', values: 1x10 0 1x10}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateStateStoreDown", instance="cut-off"}', value: 1}

  - name: no gateway answers
    interval: 1m
    input_series:
      - {series: 'tidegate_state_up{instance="a"}', values: 1x5 stale}
      - {series: 'tidegate_state_up{instance="b"}', values: 1x10 stale}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 13m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateDown"}', value: 1}

  - name: the gateways of one namespace do not answer
    interval: 1m
    input_series:
      - {series: 'tidegate_state_up{namespace="staging"}', values: 1x5 stale}
      - {series: 'tidegate_state_up{namespace="production"}', values: 1x10}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateDown", namespace="staging"}', value: 1}

  - name: a config is rejected, and telemetry is dropped
    interval: 1m
    input_series:
      - *up
      - *store
      - {series: 'tidegate_config_reloads_total{outcome="ok"}', values: 0+1x20}
      - {series: 'tidegate_config_reloads_total{outcome="failed"}', values: _x11 1x10}
      - {series: 'tidegate_telemetry_dropped_total{sink="journal"}', values: 7x10 90x10}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TidegateConfigRejected", outcome="failed"}', value: 1}
          - {labels: '{alertname="TidegateTelemetryDropped", sink="journal"}', value: 1}
      - {eval_time: 20m, expr: *firing, exp_samples: []}
