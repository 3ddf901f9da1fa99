global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each pipeline, with all of its daemons. The rules expect the job's name to start with "hullwatch".
  - job_name: hullwatch
    file_sd_configs:
      - files: [targets.yml]
