route:
  receiver: team
  # Each key, provider and budget has a group of its own, or its alert would wait for another's group_interval.
  group_by: [alertname, key, provider, name]
  group_wait: 15s
  group_interval: 1m

receivers:
  # Alerts show in Alertmanager's page. To be told of them, add slack_configs, webhook_configs or the like here.
  - name: team
