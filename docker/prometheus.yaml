global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: coxveil-site
    static_configs:
      - targets: ["abc:9464", "gcb:9464", "type-iii:9464"]
  - job_name: coxveil-keyholder
    static_configs:
      - targets: ["keyholder-1:9464", "keyholder-2:9464", "keyholder-3:9464"]
  - job_name: coxveil-aggregator
    static_configs:
      - targets: ["aggregator:9464"]
  - job_name: coxveil-broker
    static_configs:
      - targets: ["broker:15692"]
