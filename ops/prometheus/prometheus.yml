# Scrapes docferry's Flower. One Flower reports the whole fleet.
global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # alerts.yml knows the target by this name.
  - job_name: docferry
    static_configs:
      - targets: ["flower:5555"]
    basic_auth:
      username: prometheus
      # Holds the value of DOCFERRY_FLOWER_PASSWORD.
      password_file: /run/secrets/docferry_flower_password
