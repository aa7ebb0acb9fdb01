# Scrapes `confoundry run --dashboard`, or a cluster's head through `confoundry ui --cluster`.
global:
  scrape_interval: 5s
scrape_configs:
  - job_name: confoundry
    authorization:
      credentials_file: auth_token # Beside this file: ln -s ~/.ray/auth_token dashboards/
    static_configs:
      - targets: ["127.0.0.1:8080"]
