apiVersion: 1
providers:
  - name: Confoundry
    type: file
    options:
      path: $GF_PATHS_PROVISIONING/dashboards
