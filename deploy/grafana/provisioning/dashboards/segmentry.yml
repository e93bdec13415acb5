apiVersion: 1

providers:
  - name: segmentry
    type: file
    options:
      path: /etc/grafana/dashboards
