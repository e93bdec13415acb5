global:
  scrape_interval: 2s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: segmentry
    authorization:
      credentials_file: /run/segmentry/token
    static_configs:
      - targets: ["segmentry:8080"]
