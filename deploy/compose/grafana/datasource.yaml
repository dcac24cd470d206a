apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData: { timeInterval: 5s }
  - name: Heli results
    uid: heli-results
    type: postgres
    url: aggregator-db:5432
    user: grafana
    secureJsonData:
      password: $__file{/secrets/password}
    jsonData:
      database: heli
      sslmode: verify-full
      tlsConfigurationMethod: file-path
      sslRootCertFile: /secrets/roots.crt
      maxOpenConns: 5
      postgresVersion: 1400
