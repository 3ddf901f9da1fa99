apiVersion: 1
providers:
  - name: hullwatch
    type: file
    options:
      path: /etc/grafana/dashboards
