apiVersion: 1
providers:
  - name: tidegate
    folder: Tidegate
    type: file
    options: {path: /etc/dashboards}
