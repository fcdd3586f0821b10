groups:
  - name: tidegate
    interval: 15s
    rules:
      # A series appears with its first events already counted, and increase() would leave those out. So one that
      # is new counts whole, if its replica was being scraped before.
      - record: key:tidegate_cost_usd:increase5m
        expr: |
          sum by (namespace, key) (
            (tidegate_cost_usd_total unless tidegate_cost_usd_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_cost_usd_total[5m])
          ) > 0
      - record: key_error:tidegate_requests:increase5m
        expr: |
          sum by (namespace, key, error) (
            (tidegate_requests_total unless tidegate_requests_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_requests_total[5m])
          )
      - record: key:tidegate_steps:increase5m
        expr: |
          sum by (namespace, key) (
            (tidegate_steps_total unless tidegate_steps_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_steps_total[5m])
          )
      - record: key:tidegate_runs:increase5m
        expr: |
          sum by (namespace, key) (
            (tidegate_runs_total unless tidegate_runs_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_runs_total[5m])
          )
      - record: key_type:tidegate_tokens:increase5m
        expr: |
          sum by (namespace, key, type) (
            (tidegate_tokens_total{type=~"input|cache_read", model!~".*embed.*"} unless tidegate_tokens_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_tokens_total{type=~"input|cache_read", model!~".*embed.*"}[5m])
          )
      - record: key_tool:tidegate_tool_calls:increase5m
        expr: |
          sum by (namespace, key, tool) (
            (tidegate_tool_calls_total unless tidegate_tool_calls_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_tool_calls_total[5m])
          )
      - record: key_finding:tidegate_findings:increase5m
        expr: |
          sum by (namespace, key, finding) (
            (tidegate_findings_total unless tidegate_findings_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_findings_total[5m])
          )
      - record: provider_outcome:tidegate_upstream_attempts:increase5m
        expr: |
          sum by (namespace, provider, outcome) (
            (tidegate_upstream_attempts_total unless tidegate_upstream_attempts_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_upstream_attempts_total[5m])
          )
      - record: outcome:tidegate_config_reloads:increase5m
        expr: |
          sum by (namespace, outcome) (
            (tidegate_config_reloads_total unless tidegate_config_reloads_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_config_reloads_total[5m])
          )
      - record: sink:tidegate_telemetry_dropped:increase5m
        expr: |
          sum by (namespace, sink) (
            (tidegate_telemetry_dropped_total unless tidegate_telemetry_dropped_total offset 5m)
              and on (job, instance) up offset 5m == 1
            or increase(tidegate_telemetry_dropped_total[5m])
          )
      - record: key:tidegate_requests:increase5m
        expr: sum without (error) (key_error:tidegate_requests:increase5m)
      - record: key:tidegate_cached_input:ratio5m
        expr: |
          key_type:tidegate_tokens:increase5m{type="cache_read"}
            / ignoring (type) (key_type:tidegate_tokens:increase5m{type="input"} > 0)
          and key:tidegate_steps:increase5m >= 20
      # After a restart, a tool that is no longer called has no series.
      - record: key_tool:tidegate_call_rate:ratio5m
        expr: |
          (key_tool:tidegate_tool_calls:increase5m or 0 * key_tool:tidegate_call_rate:usual_ratio)
            / ignoring (tool) group_left () (key:tidegate_steps:increase5m >= 20 and key:tidegate_runs:increase5m >= 10)
      - record: account:tidegate_budget_used:ratio
        expr: max by (namespace, scope, name, period) (tidegate_budget_spent_usd / (tidegate_budget_limit_usd > 0))

      - alert: TidegateCostSpike
        expr: |
          key:tidegate_cost_usd:increase5m >= 0.5
            and key:tidegate_cost_usd:increase5m > 5 * max without (over) (key:tidegate_cost_usd:usual5m)
        labels: {severity: critical}
        annotations:
          summary: >-
            Key {{ $labels.key }} spent ${{ printf "%.2f" $value }} in five minutes, over five times its baseline.
          runbook: docs/runbook.md#tidegatecostspike

      - alert: TidegateBudgetBurn
        expr: |
          account:tidegate_budget_used:ratio >= 0.5 < 0.95 and (
            account:tidegate_budget_used:ratio{period="day"}
              + deriv(account:tidegate_budget_used:ratio[30m])
              * scalar(clamp_max(vector(86400 - time() % 86400), 6 * 3600)) > 1
            or account:tidegate_budget_used:ratio{period="month"}
              + deriv(account:tidegate_budget_used:ratio[6h])
              * scalar(clamp_max((days_in_month() - day_of_month() + 1) * 86400 - time() % 86400, 3 * 86400)) > 1
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.period }}'s budget of {{ $labels.scope }} {{ $labels.name }} is {{ $value |
            humanizePercentage }} spent, and at this pace will run out before it renews.
          runbook: docs/runbook.md#tidegatebudgetburn

      - alert: TidegateBudgetSpent
        expr: |
          account:tidegate_budget_used:ratio >= 0.95
        labels: {severity: critical}
        annotations:
          summary: >-
            The {{ $labels.period }}'s budget of {{ $labels.scope }} {{ $labels.name }} is {{ $value |
            humanizePercentage }} spent.
          runbook: docs/runbook.md#tidegatebudgetspent

      - alert: TidegateCacheHitDrop
        expr: |
          key:tidegate_cached_input:ratio5m < 0.5 * (key:tidegate_cached_input:usual_ratio >= 0.3)
            unless key:tidegate_cached_input:lowest_yesterday < 0.5 * key:tidegate_cached_input:usual_ratio
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            Key {{ $labels.key }} reads {{ $value | humanizePercentage }} of its input from the cache, under half of
            its usual share.
          runbook: docs/runbook.md#tidegatecachehitdrop

      - alert: TidegateLoops
        expr: |
          sum without (error) (key_error:tidegate_requests:increase5m{error="loop_detected"}) >= 3
          or sum without (finding) (key_finding:tidegate_findings:increase5m{finding=~"repeating|loop_detected"}) >= 20
        labels: {severity: warning}
        annotations:
          summary: >-
            Key {{ $labels.key }} had {{ printf "%.0f" $value }} steps stopped or flagged as loops in five minutes.
          runbook: docs/runbook.md#tidegateloops

      - alert: TidegateInjectionSurge
        expr: |
          sum without (finding) (key_finding:tidegate_findings:increase5m{finding="injection"}) >= 10
          unless sum without (finding) (key_finding:tidegate_findings:increase5m{finding="injection"})
            <= 3 * key:tidegate_injections:usual_ratio * key:tidegate_requests:increase5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Key {{ $labels.key }} sent {{ printf "%.0f" $value }} requests with suspected injections in five minutes.
          runbook: docs/runbook.md#tidegateinjectionsurge

      - alert: TidegateToolDrift
        expr: |
          key_tool:tidegate_call_rate:usual_ratio * ignoring (tool) group_left () key:tidegate_steps:increase5m >= 10
            and key_tool:tidegate_call_rate:ratio5m <= 0.25 * key_tool:tidegate_call_rate:usual_ratio
            unless key_tool:tidegate_call_rate:lowest_yesterday <= 0.25 * key_tool:tidegate_call_rate:usual_ratio
        labels: {severity: warning}
        annotations:
          summary: >-
            Key {{ $labels.key }} made at most a quarter of the {{ printf "%.0f" $value }} calls to {{ $labels.tool
            }} that are usual for its traffic.
          runbook: docs/runbook.md#tidegatetooldrift

      - alert: TidegateUpstreamErrors
        expr: |
          (sum without (outcome) (
            provider_outcome:tidegate_upstream_attempts:increase5m{outcome!~"ok|client_error"}
          ) >= 5)
          / sum without (outcome) (provider_outcome:tidegate_upstream_attempts:increase5m) > 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} fail.
          runbook: docs/runbook.md#tidegateupstreamerrors

      - alert: TidegateSlow
        expr: |
          histogram_quantile(0.95, rate(tidegate_overhead_seconds_bucket[5m])) > 0.1
            and increase(tidegate_overhead_seconds_count[5m]) >= 50
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            One request in twenty spends over {{ $value | humanizeDuration }} in the stages of {{ $labels.instance
            }}.
          runbook: docs/runbook.md#tidegateslow

      - alert: TidegateStateStoreDown
        expr: |
          tidegate_state_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot use its state store.
          runbook: docs/runbook.md#tidegatestatestoredown

      - alert: TidegateDown
        expr: |
          absent(tidegate_state_up)
          or (group by (namespace) (max_over_time(tidegate_state_up[1h])) unless group by (namespace) (tidegate_state_up))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            No gateway{{ with $labels.namespace }} in {{ . }}{{ end }} answers Prometheus, so no other alert can fire.
          runbook: docs/runbook.md#tidegatedown

      - alert: TidegateConfigRejected
        expr: |
          outcome:tidegate_config_reloads:increase5m{outcome="failed"} > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            A changed config was rejected, and the old one is still in use.
          runbook: docs/runbook.md#tidegateconfigrejected

      - alert: TidegateTelemetryDropped
        expr: |
          sink:tidegate_telemetry_dropped:increase5m > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.sink }} lost {{ printf "%.0f" $value }} requests in five minutes.
          runbook: docs/runbook.md#tidegatetelemetrydropped

  # What is usual for each key. The last ten minutes are left out, so that an incident is not its own baseline.
  # The same hours on earlier days make a scheduled job usual.
  - name: tidegate-baselines
    interval: 1m
    rules:
      - record: key:tidegate_cost_usd:usual5m
        labels: {over: recent}
        expr: quantile_over_time(0.9, key:tidegate_cost_usd:increase5m[3d] offset 10m)
      - record: key:tidegate_cost_usd:usual5m
        labels: {over: yesterday}
        expr: max_over_time(key:tidegate_cost_usd:increase5m[2h] offset 23h)
      - record: key:tidegate_cost_usd:usual5m
        labels: {over: last_week}
        expr: max_over_time(key:tidegate_cost_usd:increase5m[2h] offset 6d23h)

      - record: key:tidegate_cached_input:usual_ratio
        expr: |
          sum_over_time(key_type:tidegate_tokens:increase5m{type="cache_read"}[1d] offset 10m)
            / ignoring (type) (sum_over_time(key_type:tidegate_tokens:increase5m{type="input"}[1d] offset 10m) > 0)
      - record: key:tidegate_cached_input:lowest_yesterday
        expr: min_over_time(key:tidegate_cached_input:ratio5m[2h] offset 23h)

      - record: key_tool:tidegate_call_rate:usual_ratio
        expr: |
          sum_over_time(key_tool:tidegate_tool_calls:increase5m[1d] offset 10m)
            / ignoring (tool) group_left () (sum_over_time(key:tidegate_steps:increase5m[1d] offset 10m) > 0)
      - record: key_tool:tidegate_call_rate:lowest_yesterday
        expr: min_over_time(key_tool:tidegate_call_rate:ratio5m[2h] offset 23h)

      - record: key:tidegate_injections:usual_ratio
        expr: |
          sum_over_time(key_finding:tidegate_findings:increase5m{finding="injection"}[1d] offset 10m)
            / ignoring (finding) (sum_over_time(key:tidegate_requests:increase5m[1d] offset 10m) > 0)
