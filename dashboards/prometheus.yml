# Scrapes a cluster's head through `confoundry ui --cluster`. Ray's own config lacks the token.
global:
  scrape_interval: 5s
scrape_configs:
  - job_name: confoundry
    authorization:
      credentials_file: auth_token # Beside this file: ln -s ~/.ray/auth_token dashboards/
    static_configs:
      - targets: ["127.0.0.1:8080"]
