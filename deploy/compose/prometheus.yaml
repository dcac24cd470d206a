global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yaml]

# By DNS, so that each replica is a target of its own.
scrape_configs:
  - job_name: heli-aggregator
    dns_sd_configs: [{ names: [aggregator], type: A, port: 7402, refresh_interval: 5s }]
  - job_name: heli-decryptor
    dns_sd_configs: [{ names: [decryptor], type: A, port: 7502, refresh_interval: 5s }]
