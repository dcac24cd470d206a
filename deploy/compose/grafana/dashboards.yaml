apiVersion: 1
providers:
  - name: Heli
    type: file
    options: { path: /etc/grafana/dashboards }
